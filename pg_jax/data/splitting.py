"""Holds validation data out by sentence, so that no language pair leaks it."""

import zlib
from collections.abc import Iterable, Sequence

from pg_jax.data.examples import Example, fold

MAX_HELD_OUT_SHARE = 0.05


def choose_validation(examples: Sequence[Example], count: int) -> list[Example]:
    """About `count` examples: all those that hold one of the sentences with the lowest hashes.

    The choice ignores the seed and the order of rows, so runs on one corpus share their split.
    """
    count = min(count, int(len(examples) * MAX_HELD_OUT_SHARE))
    if count == 0:
        return []
    ranks = [min(zlib.crc32(key.encode()) for key in _keys(example)) for example in examples]
    limit = sorted(ranks)[count - 1]
    return [example for example, rank in zip(examples, ranks, strict=True) if rank <= limit]


def without_sentences_of(held_out: Iterable[Example], examples: Iterable[Example]) -> list[Example]:
    keys = {key for example in held_out for key in _keys(example)}
    return [example for example in examples if keys.isdisjoint(_keys(example))]


def _keys(example: Example) -> list[str]:
    return [fold(side) for side in (example.source, example.target) if side]
