"""Mixing and shuffling with no state: any position of an endless stream, at once."""

from collections.abc import Sequence

import numpy as np

_FEISTEL_ROUNDS = 6


def interleave(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Deals a stream out to sources in proportion to their weights, as evenly as can be.

    Returns each position's source, and how many earlier positions had that source. `weights` is
    one row, or one row for each position.
    """
    before_NxS = dealt_before(positions, weights)
    source_N = np.argmax(dealt_before(positions + 1, weights) - before_NxS, axis=1)
    return source_N, before_NxS[np.arange(len(positions)), source_N]


def dealt_before(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each position, how many earlier ones `interleave` has given to each source."""
    weights_left = np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1]
    counts, left_N = [], positions.astype(np.int64)
    for share in (weights / np.where(weights_left, weights_left, 1)).T:
        counts.append(np.floor(left_N * share + 0.5).astype(np.int64))
        left_N = left_N - counts[-1]
    return np.stack(counts, axis=1)


class RowRandom:
    """Uniform numbers that are a hash of the seeds, the row's number and the column.

    So a host draws only for its own rows, and gets what any other host would get for them.
    """

    def __init__(self, seeds: Sequence[int], row_B: np.ndarray):
        self._key_B = scramble(row_B.astype(np.uint64))
        for seed in seeds:
            self._key_B = scramble(self._key_B + np.uint64(seed))

    def random(self, shape: tuple[int, int]) -> np.ndarray:
        self._key_B = scramble(self._key_B)
        hashes = scramble(self._key_B[:, None] ^ scramble(np.arange(shape[1], dtype=np.uint64)))
        return (hashes >> 11) * 2.0**-53


def shuffle(turns: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Returns the item at each turn of endless epochs over `size` items, each epoch in a new order.

    A Feistel network permutes the next power of four; a result past `size` goes through again.
    """
    epochs, items = (part.astype(np.uint64) for part in np.divmod(turns, sizes))
    keys = scramble(scramble(keys.astype(np.uint64)) + epochs)
    half_bits = np.ceil(np.log2(np.maximum(sizes, 2)) / 2).astype(np.uint64)
    outside = np.arange(len(items))
    while len(outside):
        items[outside] = _feistel(items[outside], half_bits[outside], keys[outside])
        outside = outside[items[outside] >= sizes[outside]]
    return items.astype(np.int64)


def _feistel(items: np.ndarray, half_bits: np.ndarray, keys: np.ndarray) -> np.ndarray:
    mask = (np.uint64(1) << half_bits) - 1
    left, right = items >> half_bits, items & mask
    for round_ in range(_FEISTEL_ROUNDS):
        left, right = right, left ^ (scramble(keys + (right << 8) + round_) & mask)
    return (left << half_bits) | right


def scramble(x: np.ndarray) -> np.ndarray:
    """Hashes each number with SplitMix64."""
    x = x + 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)
