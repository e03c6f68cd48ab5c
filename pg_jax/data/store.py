"""The token store: examples tokenised once, and read back through memory maps.

tokens.npy   every distinct sentence's ids, end to end
offsets.npy  where each sentence starts in tokens.npy, and where the last one ends
pairs.npy    each example's source and target sentence, sorted into groups
store.json   the format version, the languages and the groups
"""

import itertools
import json
import shutil
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from pg_jax import storage
from pg_jax.data.examples import Example
from pg_jax.errors import UserError
from pg_jax.tokenizers import Tokenizer

FORMAT_VERSION = 1
_SENTENCES_AT_ONCE = 50_000


class Pairs(NamedTuple):
    """A batch of examples, as NumPy or JAX arrays. Sentences have no markers and are 0-padded."""

    source_BxS: Any
    source_length_B: Any
    source_lang_B: Any
    target_BxT: Any
    target_length_B: Any  # 0 in a row that only fills up a batch.
    target_lang_B: Any


class Group(NamedTuple):
    """A run of examples with one direction, label and length (source plus target)."""

    source_lang: str
    target_lang: str
    label: str
    length: int
    start: int
    size: int


class TokenStore:
    def __init__(self, folder: epath.Path):
        index = json.loads((folder / "store.json").read_text())
        if index["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer pg-jax. Upgrade to read it.")
        self.languages: list[str] = index["languages"]
        self.groups = [Group(*group) for group in index["groups"]]
        self._tokens, self._offsets, self._pairs = (
            _load(folder / f"{name}.npy") for name in ("tokens", "offsets", "pairs")
        )
        self._group_starts = np.array([group.start for group in self.groups])
        self._group_languages = np.array(
            [[self.languages.index(lang) for lang in group[:2]] for group in self.groups], np.int32
        )

    def __len__(self) -> int:
        return len(self._pairs)

    def read(self, examples_B: np.ndarray, width: int) -> Pairs:
        group_B = np.searchsorted(self._group_starts, examples_B, side="right") - 1
        source_B, target_B = self._pairs[examples_B].T
        source_lang_B, target_lang_B = self._group_languages[group_B].T
        return Pairs(
            *self._sentences(source_B, width),
            source_lang_B,
            *self._sentences(target_B, width),
            target_lang_B,
        )

    def _sentences(self, sentence_B: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        start_B = self._offsets[sentence_B]
        length_B = self._offsets[sentence_B + 1] - start_B
        real_BxL = np.arange(width) < length_B[:, None]
        tokens_BxL = np.zeros(real_BxL.shape, np.int32)
        tokens_BxL[real_BxL] = self._tokens[(start_B[:, None] + np.arange(width))[real_BxL]]
        return tokens_BxL, length_B.astype(np.int32)


def write_store(
    folder: epath.Path, examples: Sequence[Example], tokenizer: Tokenizer, max_tokens: int
) -> TokenStore:
    """Stores the examples whose sides both have at most `max_tokens` tokens."""
    sentence_ids: dict[str, int] = {}
    sides = (side for example in examples for side in (example.source, example.target))
    pairs = np.fromiter((sentence_ids.setdefault(s, len(sentence_ids)) for s in sides), np.int64)
    pairs = pairs.reshape(-1, 2)
    tokens, lengths = _tokenise(list(sentence_ids), tokenizer)

    kinds = sorted({example[2:] for example in examples})
    kind_ids = {kind: i for i, kind in enumerate(kinds)}
    kind_of = np.array([kind_ids[example[2:]] for example in examples], np.int64)
    keys = np.stack([kind_of, lengths[pairs].sum(axis=1)], axis=1)
    order = np.lexsort(keys.T[::-1])
    order = order[(lengths[pairs[order]] <= max_tokens).all(axis=1)]
    distinct, starts, sizes = np.unique(keys[order], axis=0, return_index=True, return_counts=True)
    groups = [
        (*kinds[kind], int(length), int(start), int(size))
        for (kind, length), start, size in zip(distinct, starts, sizes, strict=True)
    ]

    folder.mkdir(parents=True, exist_ok=True)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    for name, array in {"tokens": tokens, "offsets": offsets, "pairs": pairs[order]}.items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(file, array, allow_pickle=False)
    index = {"format_version": FORMAT_VERSION, "languages": tokenizer.languages, "groups": groups}
    storage.write_whole(folder / "store.json", json.dumps(index).encode())
    return TokenStore(folder)


def _tokenise(sentences: list[str], tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    dtype = np.min_scalar_type(tokenizer.vocab_size)
    tokens, lengths = [np.zeros(0, dtype)], []
    for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
        encoded = tokenizer.encode(sentences[start : start + _SENTENCES_AT_ONCE])
        tokens.append(np.fromiter(itertools.chain.from_iterable(encoded), dtype))
        lengths += [len(ids) for ids in encoded]
    return np.concatenate(tokens), np.array(lengths, np.int64)


def _load(path: epath.Path) -> np.ndarray:
    if not storage.is_remote(path):
        return np.load(path, mmap_mode="r", allow_pickle=False)
    # Only a local file can be mapped. The map outlives the file's name.
    with path.open("rb") as remote, tempfile.NamedTemporaryFile() as local:
        shutil.copyfileobj(remote, local, 2**24)
        local.flush()
        return np.load(local.name, mmap_mode="r", allow_pickle=False)
