"""The noise q(X~|X) of Guo et al., Eq. 6, on a batch of padded token rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pg_jax.data.ordering import RowRandom
from pg_jax.data.store import Sentences

Random = RowRandom | np.random.Generator
# Given each sentence's length and how many tokens it would like to add, says how many it may.
Room = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Noise(NamedTuple):
    """Each rate is a probability per source token."""

    deletion: float
    insertion: float
    reordering: float
    distance: int
    insertable: np.ndarray

    def corrupt(self, rows: Sentences, room: Room, rng: Random) -> Sentences:
        if self.reordering:
            rows = reorder(rows, self.reordering, self.distance, rng)
        if self.deletion:
            rows = delete(rows, self.deletion, rng)
        if self.insertion:
            rows = insert(rows, self.insertion, self.insertable, room, rng)
        return rows


def delete(rows: Sentences, rate: float, rng: Random) -> Sentences:
    """Drops tokens. A row that would lose them all loses none."""
    keep_BxT = _is_real(rows) & ~_choose_tokens(rows, rate, rng)
    keep_BxT |= _is_real(rows) & ~keep_BxT.any(axis=1, keepdims=True)
    return _compact(rows.tokens_BxT, keep_BxT, keep_BxT.shape[1])


def insert(
    rows: Sentences, rate: float, insertable: np.ndarray, room: Room, rng: Random
) -> Sentences:
    """Puts a random token before tokens, while there is room."""
    tokens_BxT, length_B = rows
    add_BxT = _choose_tokens(rows, rate, rng)
    add_BxT &= add_BxT.cumsum(axis=1) <= room(length_B, add_BxT.sum(axis=1))[:, None]
    new_BxT = insertable[(rng.random(tokens_BxT.shape) * len(insertable)).astype(int)]
    candidates = np.stack([new_BxT, tokens_BxT], axis=2)
    keep = np.stack([add_BxT, _is_real(rows)], axis=2)
    count, width = tokens_BxT.shape
    return _compact(candidates.reshape(count, -1), keep.reshape(count, -1), width)


def reorder(rows: Sentences, rate: float, distance: int, rng: Random) -> Sentences:
    """Swaps tokens with one at most `distance` later. No token is swapped twice."""
    tokens_BxT, length_B = rows.tokens_BxT.copy(), rows.length_B
    start_BxT = _choose_tokens(rows, rate, rng)
    moved_BxT, reach_BxT = np.zeros_like(start_BxT), rng.random(start_BxT.shape)
    for i in np.flatnonzero(start_BxT.any(axis=0)):
        row = np.flatnonzero(start_BxT[:, i] & ~moved_BxT[:, i] & (i + 1 < length_B))
        j = i + 1 + (reach_BxT[row, i] * np.minimum(distance, length_B[row] - 1 - i)).astype(int)
        row, j = row[~moved_BxT[row, j]], j[~moved_BxT[row, j]]
        tokens_BxT[row, i], tokens_BxT[row, j] = tokens_BxT[row, j], tokens_BxT[row, i]
        moved_BxT[row, j] = True
    return Sentences(tokens_BxT, length_B)


def _is_real(rows: Sentences) -> np.ndarray:
    return np.arange(rows.tokens_BxT.shape[1]) < rows.length_B[:, None]


def _choose_tokens(rows: Sentences, rate: float, rng: Random) -> np.ndarray:
    return _is_real(rows) & (rng.random(rows.tokens_BxT.shape) < rate)


def _compact(tokens: np.ndarray, keep: np.ndarray, width: int) -> Sentences:
    length_B = keep.sum(axis=1, dtype=np.int32)
    tokens_BxT = np.zeros((len(tokens), width), np.int32)
    tokens_BxT[np.arange(width) < length_B[:, None]] = tokens[keep]
    return Sentences(tokens_BxT, length_B)
