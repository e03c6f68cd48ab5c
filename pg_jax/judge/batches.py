"""Batches of labelled pairs for a judge, each a pure function of (seed, step)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pg_jax.data.examples import RIGHT, WRONG
from pg_jax.data.feeding import Feed
from pg_jax.data.ordering import shuffle
from pg_jax.data.store import TokenStore
from pg_jax.decoding.batching import padded
from pg_jax.errors import UserError
from pg_jax.parallel.host_slice import HostSlice

MARKERS = 3  # [CLS] source [SEP] target [SEP]
_SORTED_BATCHES = 24  # This many are drawn at once and sorted by length, to save padding.
_WIDTH_STEP = 8  # Each width costs a compilation, so wide batches have twice this step.
_WIDE = 64


class Labelled(NamedTuple):
    tokens_BxL: Any
    length_B: Any  # 0 in a row that only fills up a batch.
    right_B: Any


def feed(
    frame: tuple[int, int], rows: int, seed: int, stores: Mapping[str, TokenStore], own: HostSlice
) -> Feed:
    """`frame` has the tokens that start a pair and that end each side."""
    train, validation = (_Examples(stores[name], frame) for name in ("train", "validation"))
    if train.right_N.all() or not train.right_N.any():
        raise UserError(
            "A judge learns from both right and wrong pairs, but config.data.train has only "
            f"{'right' if train.right_N.any() else 'wrong'} ones. It needs a column named label."
        )

    def training(step: int) -> Labelled:
        draw, place = divmod(step, _SORTED_BATCHES)
        turns = draw * _SORTED_BATCHES * rows + np.arange(_SORTED_BATCHES * rows)
        drawn = shuffle(turns, np.full_like(turns, len(train.right_N)), np.full_like(turns, seed))
        by_length = drawn[np.argsort(train.length_N[drawn], kind="stable")].reshape(-1, rows)
        order = np.random.default_rng([seed, draw]).permutation(_SORTED_BATCHES)
        return train.batch(by_length[order[place]], own.rows(rows))

    def held_out() -> Iterator[Labelled]:
        by_length = np.argsort(validation.length_N, kind="stable")
        for start in range(0, len(by_length), rows):
            yield validation.batch(by_length[start : start + rows], own.rows(rows))

    return Feed(training, held_out)


def width_for(length: int) -> int:
    step = _WIDTH_STEP if length <= _WIDE else 2 * _WIDTH_STEP
    return math.ceil(length / step) * step


class _Examples:
    def __init__(self, store: TokenStore, frame: tuple[int, int]):
        self._store, self._frame, groups = store, frame, store.groups
        if other := sorted({g.label for g in groups if g.label.lower() not in RIGHT + WRONG}):
            raise UserError(
                f"A pair has the label {other[0]!r:.40}. A judge takes {', '.join(RIGHT)} for a "
                f"right pair, and {', '.join(WRONG)} for a wrong one."
            )
        sizes = np.array([group.size for group in groups], int)
        self.right_N = np.repeat([group.label.lower() in RIGHT for group in groups], sizes)
        self.length_N = np.repeat([group.length + MARKERS for group in groups], sizes)

    def batch(self, examples: np.ndarray, own_rows: np.ndarray) -> Labelled:
        """A host's rows of the batch of these examples. Rows beyond them are empty."""
        width, (start, end) = width_for(self.length_N[examples].max()), self._frame
        own = examples[own_rows[own_rows < len(examples)]]
        pairs, filler = self._store.read(own, width), len(own_rows) - len(own)
        sides = zip(*pairs.source, *pairs.target, strict=True)
        rows = [[start, *s[:m], end, *t[:n], end] for s, m, t, n in sides]
        right_B = np.pad(self.right_N[own], (0, filler))
        return Labelled(*padded(rows + [[]] * filler, width), right_B)
