"""The workers' jobs. Each writes one shard whole, so a killed preparation keeps those it has.

A text shard holds a run of examples: their sentences, source then target, and for each example
its `kind`, `fault` and `image`, and both sides' `exact` and `folded` digests.
"""

import functools
import io
import itertools
from typing import Any

import numpy as np
from etils import epath

from pg_jax import storage
from pg_jax.data.examples import digest
from pg_jax.data.filters import Filters
from pg_jax.text.folding import fold_all
from pg_jax.text.tokenizers import KINDS, Tokenizer


def write_text(
    path: str,
    text: str,
    kind_N: list[int],
    image_N: list[int],
    kinds: list[tuple[str, str, str]],
    filters: Filters,
) -> None:
    sentences = text.split("\n")
    folded, faults = fold_all(sentences), []
    for i, kind in enumerate(kind_N):
        a, b, label = kinds[kind]
        identical = a == b and folded[2 * i] == folded[2 * i + 1]
        faults.append(filters.fault(sentences[2 * i], sentences[2 * i + 1], label, identical))
    _save(
        path,
        text=np.frombuffer(text.encode(), np.uint8),
        kind=np.array(kind_N, np.uint16),
        image=np.array(image_N, np.uint64),
        fault=np.array(faults, np.uint8),
        exact=np.fromiter(map(digest, sentences), np.uint64).reshape(-1, 2),
        folded=np.fromiter(map(digest, folded), np.uint64).reshape(-1, 2),
    )


def write_tokens(
    path: str, text_path: str, wanted: np.ndarray, kind: str, model: bytes, limit: int
) -> None:
    """A sentence that is not wanted has the length 0; one over the limit, the limit plus 1."""
    tokenizer = _tokenizer(kind, model)
    encoded = tokenizer.encode(list(itertools.compress(sentences(storage.path(text_path)), wanted)))
    lengths = np.zeros(len(wanted), np.uint16)
    lengths[wanted] = np.minimum(list(map(len, encoded)), limit + 1)
    fitting = itertools.chain.from_iterable(ids for ids in encoded if len(ids) <= limit)
    _save(
        path, lengths=lengths, tokens=np.fromiter(fitting, np.min_scalar_type(tokenizer.vocab_size))
    )


def load(path: epath.Path, *names: str) -> list[np.ndarray]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return [arrays[name] for name in names]


def sentences(path: epath.Path) -> list[str]:
    return load(path, "text")[0].tobytes().decode().split("\n")


def _save(path: str, **arrays: Any) -> None:
    content = io.BytesIO()
    np.savez(content, **arrays)
    storage.write_whole(storage.path(path), content.getvalue())


@functools.lru_cache(1)
def _tokenizer(kind: str, model: bytes) -> Tokenizer:
    return KINDS[kind](model)
