"""Runs a compiled function on any number of rows, in batches of a few fixed shapes."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from pg_jax.parallel import sharding

_NARROWEST = 16  # A batch's width is a power of two from here up, or the limit.
_WIDEST_IN_STEPS = 128


def by_width(
    lengths: Sequence[int], limit: int, size: int, step: int = 0
) -> Iterator[tuple[int, list[int]]]:
    """Each batch's width and rows, the longest first, so that a job ends on its quickest ones.

    A row's batch has a shape that no other row affects, and so its sums round the same way.
    With `step`, the narrow widths are its multiples.
    """

    def width_of(row: int) -> int:
        width = 1 << (max(lengths[row], _NARROWEST) - 1).bit_length()
        if step and width <= _WIDEST_IN_STEPS:
            width = math.ceil(max(lengths[row], 1) / step) * step
        return min(width, limit)

    longest_first = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    for width, rows in itertools.groupby(longest_first, width_of):
        while batch := list(itertools.islice(rows, size)):
            yield width, batch


def filled(rows: list[int], size: int) -> list[int]:
    return rows + rows[:1] * (size - len(rows))


def in_batches(
    lengths: Sequence[int],
    limit: int,
    rows_each: int,
    run: Callable[[list[int], int], Any],
    step: int = 0,
    parts: int = 0,
) -> list[Any]:
    """Calls `run(rows, width)` on rows of similar length; returns its result for each row.

    A batch has `rows_each` for each of `parts`, which are by default the local devices.
    """
    size = rows_each * (parts or jax.local_device_count())
    results: list[Any] = [None] * len(lengths)
    for width, rows in by_width(lengths, limit, size, step):
        batch = jax.device_get(run(filled(rows, size), width))
        each = zip(*batch, strict=True) if isinstance(batch, tuple) else batch
        for row, result in zip(rows, each, strict=False):
            results[row] = result
    return results


def padded(sentences: Sequence[Sequence[int]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and lengths."""
    tokens = np.array([[*ids] + [0] * (width - len(ids)) for ids in sentences], np.int32)
    return tokens, np.array([len(ids) for ids in sentences], np.int32)


def spread(batch: Any) -> Any:
    return sharding.row_layout().put(batch)


def everywhere(params: Any) -> Any:
    return jax.device_put(params, sharding.replicated(sharding.local_mesh()))
