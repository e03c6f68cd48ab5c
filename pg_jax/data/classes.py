"""Batches of one fixed shape for each class of labelled pairs."""

import logging
from collections.abc import Sequence

import numpy as np

from pg_jax.data.ordering import RowRandom, shuffle
from pg_jax.data.sorting import narrow_batch
from pg_jax.data.store import Pairs, TokenStore
from pg_jax.errors import UserError
from pg_jax.parallel.host_slice import WHOLE_BATCH, HostSlice

log = logging.getLogger(__name__)


class ClassBatches:
    """Draws a batch of each class from a store in one language, as a function of (seed, step).

    The first label is the positive class. If the data has no other, the second class is made of
    random negatives: a positive pair's source with another's target. Each negative pair is the
    one of `hardest_of` draws whose sides share the most words.
    """

    def __init__(
        self,
        store: TokenStore,
        labels: Sequence[str],
        rows: int,
        width: int,
        seed: int,
        hardest_of: int = 1,
    ):
        self._store, self._rows, self._width, self._seed = store, rows, width, seed
        self._hardest_of = hardest_of
        runs: dict[str, range] = {}
        for group in store.groups:  # Sorted by label, so each label's examples are one run.
            start = runs[group.label].start if group.label in runs else group.start
            runs[group.label] = range(start, group.start + group.size)
        self._random_negatives = list(runs) == [labels[0]] and len(labels) == 2
        if self._random_negatives:
            log.info("The data has no negative pairs, so random ones stand in for them.")
        elif missing := [label for label in labels if label not in runs]:
            raise UserError(
                f"config.critic.labels names {', '.join(missing)}, but the pairs are labelled "
                f"{', '.join(list(runs)[:10])}. List the positive label, then the others."
            )
        unused = sum(len(run) for label, run in runs.items() if label not in labels)
        if unused and len(labels) > 1:
            log.warning(f"Left out {unused:,} pairs whose label is not in config.critic.labels.")
        self._runs = [runs[label] for label in labels if label in runs]

    def __call__(self, step: int, host_slice: HostSlice = WHOLE_BATCH) -> tuple[Pairs, ...]:
        own_rows, draws = host_slice.rows(self._rows), self._hardest_of
        positives = self._read(self._draw(self._runs[0], step, own_rows, stream=0))
        candidates = [self._negatives(step * draws + i, own_rows) for i in range(draws)]
        return positives, *map(_most_alike, zip(*candidates, strict=True))

    def positives(
        self, step: int, host_slice: HostSlice = WHOLE_BATCH, sorted_batches: int = 0
    ) -> Pairs:
        run, own_rows = self._runs[0], host_slice.rows(self._rows)
        if not sorted_batches:
            return self._read(self._draw(run, step, own_rows, stream=2))
        index = step % sorted_batches
        drawn = self._draw(run, step - index, np.arange(sorted_batches * self._rows), stream=2)
        drawn_NxB = drawn.reshape(sorted_batches, self._rows)
        examples_B, width = narrow_batch(self._store, drawn_NxB, index, self._width)
        return self._store.read(examples_B[own_rows], width)

    def _negatives(self, step: int, own_rows: np.ndarray) -> list[Pairs]:
        positives, *others = self._runs
        if not self._random_negatives:
            return [self._read(self._draw(run, step, own_rows, stream=0)) for run in others]
        sources_B = self._draw(positives, step, own_rows, stream=1)
        uniform_B = RowRandom([self._seed, step], own_rows).random((len(own_rows), 1))[:, 0]
        apart_B = 1 + (uniform_B * (len(positives) - 1)).astype(int)
        targets_B = positives.start + (sources_B - positives.start + apart_B) % len(positives)
        tokens_BxT, length_B = self._read(targets_B).target
        return [self._read(sources_B)._replace(target_BxT=tokens_BxT, target_length_B=length_B)]

    def _draw(self, run: range, step: int, own_rows: np.ndarray, stream: int) -> np.ndarray:
        key = (self._seed << 32) ^ (4 * run.start + stream)
        sizes, keys = np.full(len(own_rows), len(run)), np.full(len(own_rows), key)
        return run.start + shuffle(step * self._rows + own_rows, sizes, keys)

    def _read(self, examples_B: np.ndarray) -> Pairs:
        return self._store.read(examples_B, self._width)


def _most_alike(batches: Sequence[Pairs]) -> Pairs:
    """For each row, the pair in which the largest share of the words is on both sides."""
    stacked = Pairs(*map(np.stack, zip(*batches, strict=True)))
    source_KxBxSx1, target_KxBx1xT = stacked.source_BxS[..., None], stacked.target_BxT[:, :, None]
    same_KxBxSxT = (source_KxBxSx1 == target_KxBx1xT) & (source_KxBxSx1 > 0)  # Padding is 0.
    shared_KxB = same_KxBxSxT.any(axis=2).sum(axis=2) + same_KxBxSxT.any(axis=3).sum(axis=2)
    best_B = np.argmax(shared_KxB / (stacked.source_length_B + stacked.target_length_B), axis=0)
    return Pairs(*(array[best_B, np.arange(len(best_B))] for array in stacked))
