"""Batches of examples of similar length, each a pure function of (seed, step)."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pg_jax.data.noise import Noise
from pg_jax.data.ordering import interleave, shuffle
from pg_jax.data.rare_words import RareWords
from pg_jax.data.sorting import narrow_batch
from pg_jax.data.store import Group, Pairs, TokenStore
from pg_jax.parallel.host_slice import WHOLE_BATCH, HostSlice, RowRandom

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
    """A direction with n examples is drawn in proportion to n ** (1 / temperature).

    Within a direction and a bucket, every example comes once before any comes again.
    """

    def __init__(
        self,
        store: TokenStore,
        label: str,
        shape: BatchShape,
        seed: int,
        temperature: float = 1.0,
        noise: Noise | None = None,
        real_share: float = 0.88,
        rare_words: RareWords | None = None,
        paraphrase_share: float = 0.0,
    ):
        self._store, self._shape, self._seed, self._noise = store, shape, seed, noise
        self._rare_words = rare_words
        groups = [group for group in store.groups if group.label == label]
        growth = noise.insertion if noise else 0.0
        self._buckets = _buckets(groups, temperature, shape, real_share, growth, paraphrase_share)
        self._step_shares = np.array([b.shares.sum() / shape.rows(b.width) for b in self._buckets])

    def __call__(self, step: int, host_slice: HostSlice = WHOLE_BATCH) -> Pairs:
        (index,), (turn,) = interleave(np.array([step]), self._step_shares)
        bucket = self._buckets[index]
        rows = self._shape.rows(bucket.width)
        if count := self._shape.sorted_batches:
            places = (turn - turn % count) * rows + np.arange(count * rows)
            drawn_NxB = self._examples(bucket, places).reshape(count, rows)
            examples_B, width = narrow_batch(
                self._store, drawn_NxB, turn % count, self._shape.max_tokens
            )
            pairs = self._store.read(examples_B[host_slice.rows(rows)], min(width, bucket.width))
        else:
            examples_B = self._examples(bucket, turn * rows + host_slice.rows(rows))
            pairs = self._store.read(examples_B, bucket.width)
        if self._rare_words:
            rng = RowRandom([self._seed, step, 1], host_slice)
            pairs = self._rare_words.rename(pairs, self._shape.max_tokens, rng)
        if self._noise is None:
            return pairs
        source_BxS, source_length_B = self._noise.corrupt(
            pairs.source,
            np.minimum(bucket.width - pairs.target_length_B, self._shape.max_tokens),
            RowRandom([self._seed, step], host_slice),
        )
        return pairs._replace(source_BxS=source_BxS, source_length_B=source_length_B)

    def _examples(self, bucket: _Bucket, places_B: np.ndarray) -> np.ndarray:
        direction_B, turn_B = interleave(places_B, bucket.shares)
        start_B = bucket.starts[direction_B]
        return start_B + shuffle(turn_B, bucket.sizes[direction_B], (self._seed << 32) ^ start_B)


def evaluation_batches(
    store: TokenStore, label: str, shape: BatchShape, host_slice: HostSlice = WHOLE_BATCH
) -> Iterator[Pairs]:
    """Yields every example once, without noise. Empty rows fill up a bucket's last batch."""
    groups = [group for group in store.groups if group.label == label]
    for bucket in _buckets(groups, 1.0, shape, _REAL_SHARE_IN_EVALUATION) if groups else []:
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


def _example_weights(
    groups: list[Group], temperature: float, paraphrase_share: float
) -> dict[tuple[str, str], float]:
    """By direction. The share counts only where there are both paraphrases and translations."""
    totals: Counter[tuple[str, str]] = Counter()
    for group in groups:
        totals[group.direction] += group.size
    weights = {direction: n ** (1 / temperature - 1) for direction, n in totals.items()}
    own = sum(weights[a, b] * n for (a, b), n in totals.items() if a == b)
    others = sum(weights[a, b] * n for (a, b), n in totals.items() if a != b)
    if not (paraphrase_share and own and others):
        return weights
    factor = paraphrase_share / (1 - paraphrase_share) * others / own
    return {(a, b): weight * (factor if a == b else 1) for (a, b), weight in weights.items()}


def _buckets(
    groups: list[Group],
    temperature: float,
    shape: BatchShape,
    real_share: float,
    growth: float = 0,
    paraphrase_share: float = 0,
) -> list[_Bucket]:
    """`growth` is the share by which insertion lengthens a source; buckets leave room for it."""
    weight_each = _example_weights(groups, temperature, paraphrase_share)
    lengths, length_of = np.unique([group.length for group in groups], return_inverse=True)
    weights = np.bincount(length_of, [g.size * weight_each[g.direction] for g in groups])
    widths = np.array([length + math.ceil(growth * length / 2) for length in lengths])
    needed = lengths * (1 + growth / 2) + shape.markers

    buckets, shorter = [], -1
    for edge in bucket_edges(needed, widths + shape.markers, weights, real_share):
        starts: dict[tuple[str, str], int] = {}
        sizes: Counter[tuple[str, str]] = Counter()
        for group in groups:  # Sorted by length within a direction, so each run is unbroken.
            if shorter < group.length <= lengths[edge]:
                starts.setdefault(group.direction, group.start)
                sizes[group.direction] += group.size
        shares = [size * weight_each[direction] for direction, size in sizes.items()]
        columns = (np.array(list(column)) for column in (starts.values(), sizes.values(), shares))
        buckets.append(_Bucket(int(widths[edge]), *columns))
        shorter = lengths[edge]
    return buckets
