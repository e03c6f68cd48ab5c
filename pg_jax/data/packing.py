"""Packed batches: several pairs in a row, so that a stage has one shape and almost no padding.

A pattern is a list of lengths that fills a row. The store's counts of each length give a set of
patterns, and how often each is needed. Rows are dealt to the patterns, a pattern's places to the
directions, and a direction's turns to its examples. Each of these is a function of the row's number
alone, so a host can make its own rows of any step.

Shapes: B rows, N pairs, P most pairs in a row, K lengths, D directions, M patterns.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pg_jax.data.examples import POSITIVE
from pg_jax.data.mixture import Mixture, Places
from pg_jax.data.ordering import dealt_before, interleave
from pg_jax.data.store import Pairs, Sentences, TokenStore
from pg_jax.parallel.host_slice import WHOLE_BATCH, HostSlice

_LENGTH_MULTIPLE = 8  # Accelerators' products need it.
_LONG_ENOUGH = 128  # Rows may grow to this, so that short pairs can be combined well.


@dataclasses.dataclass(frozen=True)
class PackedShape:
    """Decides a batch's rows and their length. Each pair has `markers` more tokens in its row."""

    tokens: int
    markers: int
    row_multiple: int
    max_tokens: int  # In one sentence.

    def choices(self, shortest: int) -> Iterator[tuple[int, int]]:
        """The rows and lengths that make up `tokens`, from the shortest rows to the longest."""
        longest = max(2 * self.max_tokens + self.markers, _LONG_ENOUGH)
        for length in itertools.count(shortest + -shortest % _LENGTH_MULTIPLE, _LENGTH_MULTIPLE):
            rows = max(round(self.tokens / length / self.row_multiple), 1) * self.row_multiple
            too_short_by = self.tokens / rows - length
            is_last = rows == self.row_multiple and too_short_by <= _LENGTH_MULTIPLE / 2
            if is_last or abs(too_short_by) <= _LENGTH_MULTIPLE / 2:
                yield rows, length
                if is_last or length >= longest:
                    return

    def largest(self) -> tuple[int, int]:
        """The longest rows need the most memory."""
        *_, last = self.choices(2 * self.max_tokens + self.markers)
        return last

    def most_pairs(self, length: int) -> int:
        return length // (self.markers + 1)


class Patterns(NamedTuple):
    count_MxK: np.ndarray  # How many pairs of each length a pattern has.
    weight_M: np.ndarray


def find_patterns(size_K: np.ndarray, weight_K: np.ndarray, room: int) -> Patterns:
    """Patterns that, drawn by their weights, draw each size by its weight. Sizes are rising.

    Each pattern takes the longest size that is left, and fills the row as fully as it can, with
    the sizes that have the most tokens left. It is used until one of its sizes runs out.
    """
    left_K, counts, weights = weight_K.astype(float), [], []
    while len(available := np.flatnonzero(left_K > 1e-9 * weight_K)):
        sizes, count_K = size_K[available], np.zeros(len(size_K), int)
        count_K[available[-1]] = 1
        reachable = _sums(sizes, room - sizes[-1])
        free = np.flatnonzero(reachable)[-1]
        while free:
            fitting = available[(sizes <= free) & reachable[np.maximum(free - sizes, 0)]]
            chosen = fitting[np.argmax((left_K * size_K / (count_K + 1))[fitting])]
            count_K[chosen] += 1
            free -= size_K[chosen]
        counts.append(count_K)
        weights.append(np.min(left_K[count_K > 0] / count_K[count_K > 0]))
        left_K -= weights[-1] * count_K
    return Patterns(np.array(counts), np.array(weights))


def _sums(sizes: np.ndarray, most: int) -> np.ndarray:
    """For each number up to `most`, whether some of the sizes, with repeats, add up to it."""
    reachable = np.arange(most + 1) == 0
    while len(sizes := sizes[sizes <= most]):
        for multiple in range(sizes[0], most + 1, sizes[0]):
            reachable[multiple:] |= reachable[:-multiple]
        sizes = sizes[~reachable[sizes]]
    return reachable


class PackedBatches:
    """Rows are the shortest that make `real_share` of the batch real tokens, or else the fullest.

    Within a direction and a length, every example comes once before any comes again.
    """

    def __init__(self, store: TokenStore, shape: PackedShape, mixture: Mixture, real_share: float):
        self._store, self._shape, self._mixture = store, shape, mixture
        groups = store.groups_of(POSITIVE)
        lengths, length_G = np.unique([group.length for group in groups], return_inverse=True)
        _, direction_G = np.unique([g.direction for g in groups], axis=0, return_inverse=True)
        self._weight_KxD = np.zeros((len(lengths), direction_G.max() + 1))
        self._weight_KxD[length_G, direction_G] = mixture.weights(groups)
        self._run_KxDx2 = np.zeros((*self._weight_KxD.shape, 2), np.int64)
        self._run_KxDx2[length_G, direction_G] = [(group.start, group.size) for group in groups]

        size_K, weight_K, best = lengths + shape.markers, self._weight_KxD.sum(axis=1), 0.0
        for rows, length in shape.choices(size_K[-1]):
            pairs = length / np.average(size_K, weights=weight_K)
            room = max(length - mixture.growth(length, pairs), 1)  # A longer pair has its own row.
            patterns = find_patterns(np.minimum(size_K, room), weight_K, room)
            if (share := size_K @ weight_K / (room * patterns.weight_M.sum())) > best:
                best, self.rows, self.length, self._patterns = share, rows, int(length), patterns
            if share >= real_share:
                break

    def __call__(self, step: int, host_slice: HostSlice = WHOLE_BATCH) -> Pairs:
        own_B, shape = host_slice.rows(self.rows), self._shape
        example_N, row_N = self._examples(step * self.rows + own_B)
        capacity_B = self.length - shape.markers * np.bincount(row_N)
        number_N = own_B[row_N] * self.length + _places_in_runs(row_N)
        places = Places(number_N, row_N, capacity_B)
        may_grow = self._mixture.growth(self.length)
        width = shape.max_tokens if may_grow else self._store.longer_sides(example_N).max()
        pairs = self._store.read(example_N, width)
        pairs = self._mixture.changed(pairs, step, places, shape.max_tokens)
        return _packed(pairs, row_N, len(own_B), self.length, shape)

    def _examples(self, number_B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The examples of the rows with these numbers, and which of the rows each is in."""
        count_MxK, weight_M = self._patterns
        pattern_B, _ = interleave(number_B, weight_M)
        # In floats, which are exact here, this product is far faster.
        before_BxK = (dealt_before(number_B, weight_M) @ count_MxK.astype(float)).astype(np.int64)
        count_BxK = count_MxK[pattern_B]
        cell_N = np.repeat(np.arange(count_BxK.size), count_BxK.ravel())
        row_N, length_N = np.divmod(cell_N, count_BxK.shape[1])
        position_N = before_BxK[row_N, length_N] + _places_in_runs(cell_N)
        direction_N, turn_N = interleave(position_N, self._weight_KxD[length_N])
        return self._mixture.shuffled(turn_N, *self._run_KxDx2[length_N, direction_N].T), row_N


def evaluation_batches(
    store: TokenStore, label: str, shape: PackedShape, host_slice: HostSlice = WHOLE_BATCH
) -> Iterator[Pairs]:
    """Yields every example once, without noise. A row holds pairs of one length."""
    if not (groups := sorted(store.groups_of(label), key=lambda group: group.length)):
        return
    rows, length = next(shape.choices(groups[-1].length + shape.markers))
    example_N = np.concatenate([np.arange(g.start, g.start + g.size) for g in groups])
    size_N = np.repeat([g.length + shape.markers for g in groups], [g.size for g in groups])
    row_N = np.cumsum(_places_in_runs(size_N) % (length // size_N) == 0) - 1
    own_B = host_slice.rows(rows)
    for first in range(0, row_N[-1] + 1, rows):
        mine_N = np.isin(row_N, first + own_B)
        pairs = store.read(example_N[mine_N], shape.max_tokens)
        own_row_N = np.searchsorted(first + own_B, row_N[mine_N])
        yield _packed(pairs, own_row_N, len(own_B), length, shape)


def _packed(pairs: Pairs, row_N: np.ndarray, rows: int, length: int, shape: PackedShape) -> Pairs:
    slot_N = _places_in_runs(row_N)

    def by_slot(value_N: np.ndarray) -> np.ndarray:
        value_BxP = np.zeros((rows, shape.most_pairs(length)), np.int32)
        value_BxP[row_N, slot_N] = value_N
        return value_BxP

    def end_to_end(side: Sentences) -> tuple[np.ndarray, np.ndarray]:
        tokens_BxL, length_BxP = np.zeros((rows, length), np.int32), by_slot(side.length_B)
        real_NxT = np.arange(side.tokens_BxT.shape[1]) < side.length_B[:, None]
        tokens_BxL[np.arange(length) < length_BxP.sum(axis=1)[:, None]] = side.tokens_BxT[real_NxT]
        return tokens_BxL, length_BxP

    source, target = end_to_end(pairs.source), end_to_end(pairs.target)
    return Pairs(*source, by_slot(pairs.source_lang_B), *target, by_slot(pairs.target_lang_B))


def _places_in_runs(sorted_N: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it."""
    return np.arange(len(sorted_N)) - np.searchsorted(sorted_N, sorted_N)
