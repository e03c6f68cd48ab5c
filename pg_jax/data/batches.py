"""Batches with one pair in a row, of similar lengths, each a pure function of (seed, step)."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pg_jax.data.examples import POSITIVE
from pg_jax.data.mixture import Mixture, Places
from pg_jax.data.ordering import interleave
from pg_jax.data.sorting import narrow_batch
from pg_jax.data.store import Group, Pairs, TokenStore
from pg_jax.parallel.host_slice import WHOLE_BATCH, HostSlice

# Each bucket costs a compilation, so there are only as many as a share of real tokens needs.
_REAL_SHARE_IN_EVALUATION = 0.6


@dataclasses.dataclass(frozen=True)
class BatchShape:
    """Decides how many rows a batch has. A row is a source, a target and `markers` more tokens."""

    tokens: int
    markers: int
    row_multiple: int
    max_tokens: int  # In one sentence.
    sorted_batches: int = 0  # Without it, each side is as wide as both. Not for noise that adds.

    def rows(self, width: int) -> int:
        multiples = round(self.tokens / (width + self.markers) / self.row_multiple)
        return max(multiples, 1) * self.row_multiple

    def largest(self, widest: int) -> tuple[int, int]:
        """Returns the rows and width of the batch with the most tokens. Rounding varies them."""
        width = max(
            range(widest, 0, -1), key=lambda width: self.rows(width) * (width + self.markers)
        )
        return self.rows(width), width


class _Bucket(NamedTuple):
    """For each direction: its run of examples in the store, and its share of all examples."""

    width: int
    starts: np.ndarray
    sizes: np.ndarray
    shares: np.ndarray


class TrainingBatches:
    """Within a direction and a bucket, every example comes once before any comes again."""

    def __init__(self, store: TokenStore, shape: BatchShape, mixture: Mixture, real_share: float):
        self._store, self._shape, self._mixture = store, shape, mixture
        self._buckets = _buckets(store.groups_of(POSITIVE), shape, mixture, real_share)
        self._step_shares = np.array([b.shares.sum() / shape.rows(b.width) for b in self._buckets])

    def __call__(self, step: int, host_slice: HostSlice = WHOLE_BATCH) -> Pairs:
        (index,), (turn,) = interleave(np.array([step]), self._step_shares)
        bucket = self._buckets[index]
        rows = self._shape.rows(bucket.width)
        own_B = host_slice.rows(rows)
        if count := self._shape.sorted_batches:
            places = (turn - turn % count) * rows + np.arange(count * rows)
            drawn_NxB = self._examples(bucket, places).reshape(count, rows)
            examples_B, width = narrow_batch(
                self._store, drawn_NxB, turn % count, self._shape.max_tokens
            )
            pairs = self._store.read(examples_B[own_B], min(width, bucket.width))
        else:
            pairs = self._store.read(self._examples(bucket, turn * rows + own_B), bucket.width)
        own = Places(own_B, np.arange(len(own_B)), np.full(len(own_B), bucket.width))
        return self._mixture.changed(pairs, step, own, self._shape.max_tokens)

    def _examples(self, bucket: _Bucket, places_B: np.ndarray) -> np.ndarray:
        direction_B, turn_B = interleave(places_B, bucket.shares)
        return self._mixture.shuffled(turn_B, bucket.starts[direction_B], bucket.sizes[direction_B])


def evaluation_batches(
    store: TokenStore, label: str, shape: BatchShape, host_slice: HostSlice = WHOLE_BATCH
) -> Iterator[Pairs]:
    """Yields every example once, without noise. Empty rows fill up a bucket's last batch."""
    groups = store.groups_of(label)
    for bucket in _buckets(groups, shape, Mixture(), _REAL_SHARE_IN_EVALUATION) if groups else []:
        examples = np.concatenate(list(map(np.arange, bucket.starts, bucket.starts + bucket.sizes)))
        rows = shape.rows(bucket.width)
        for start in range(0, len(examples), rows):
            place_B = start + host_slice.rows(rows)
            pairs = store.read(examples[place_B[place_B < len(examples)]], bucket.width)
            filler = (0, len(place_B) - len(pairs.source_BxS))
            yield Pairs(*(np.pad(array, [filler, (0, 0)][: array.ndim]) for array in pairs))


def bucket_edges(
    needed: np.ndarray, used: np.ndarray, weights: np.ndarray, real_share: float
) -> list[int]:
    """Finds the fewest buckets that make `real_share` of all slots real, and each one's last item.

    Item i, of rising size, holds `needed[i]` real tokens; in a bucket that ends at item j it takes
    `used[j]` slots. Dynamic programming adds one bucket at a time.
    """
    count = len(needed)
    below = np.concatenate([[0], np.cumsum(weights)])
    first, last = np.ogrid[:count, :count]
    slots = np.where(first <= last, (below[last + 1] - below[first]) * used[last], np.inf)
    cost, edges = slots[0], [[j] for j in range(count)]
    while needed @ weights < real_share * cost[-1] and len(edges[-1]) < count:
        options = cost[:-1, None] + slots[1:]
        cost = options.min(axis=0)
        edges = [[*edges[i], j] for j, i in enumerate(options.argmin(axis=0))]
    return edges[-1]


def _buckets(
    groups: list[Group], shape: BatchShape, mixture: Mixture, real_share: float
) -> list[_Bucket]:
    weight_G = mixture.weights(groups)
    lengths, length_of = np.unique([group.length for group in groups], return_inverse=True)
    widths = np.array([length + mixture.growth(length) for length in lengths])
    insertion = mixture.noise.insertion if mixture.noise else 0
    needed, used = lengths * (1 + insertion / 2) + shape.markers, widths + shape.markers

    buckets, shorter = [], -1
    for edge in bucket_edges(needed, used, np.bincount(length_of, weight_G), real_share):
        starts: dict[tuple[str, str], int] = {}
        sizes: Counter[tuple[str, str]] = Counter()
        shares: Counter[tuple[str, str]] = Counter()
        # Groups are sorted by length within a direction, so each run is unbroken.
        for group, weight in zip(groups, weight_G, strict=True):
            if shorter < group.length <= lengths[edge]:
                starts.setdefault(group.direction, group.start)
                sizes[group.direction] += group.size
                shares[group.direction] += weight
        columns = (np.array(list(column.values())) for column in (starts, sizes, shares))
        buckets.append(_Bucket(int(widths[edge]), *columns))
        shorter = lengths[edge]
    return buckets
