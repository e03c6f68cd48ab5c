"""Runs a compiled function on any number of rows, in batches of a few fixed shapes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from pg_jax.training import sharding

_NARROWEST = 16  # A batch's width is a power of two from here up, or the limit.


def in_batches(
    lengths: Sequence[int], limit: int, rows_each: int, run: Callable[[list[int], int], Any]
) -> list[Any]:
    """Calls `run(rows, width)` on rows of similar length; returns its result for each row.

    A row's batch has a shape that no other row affects, and so its sums round the same way.
    """
    by_width = defaultdict(list)
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        power_of_two = 1 << (max(lengths[row], _NARROWEST) - 1).bit_length()
        by_width[min(power_of_two, limit)].append(row)
    results: list[Any] = [None] * len(lengths)
    size = rows_each * jax.local_device_count()
    for width, all_rows in by_width.items():
        for start in range(0, len(all_rows), size):
            rows = all_rows[start : start + size]
            batch = jax.device_get(run(rows + rows[:1] * (size - len(rows)), width))
            each = zip(*batch, strict=True) if isinstance(batch, tuple) else batch
            for row, result in zip(rows, each, strict=False):
                results[row] = result
    return results


def padded(sentences: Sequence[Sequence[int]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and lengths."""
    tokens = np.array([[*ids] + [0] * (width - len(ids)) for ids in sentences], np.int32)
    return tokens, np.array([len(ids) for ids in sentences], np.int32)


def spread(batch: Any) -> Any:
    return jax.device_put(batch, sharding.by_row(sharding.local_mesh()))


def everywhere(params: Any) -> Any:
    return jax.device_put(params, sharding.replicated(sharding.local_mesh()))
