"""Narrow batches, for a model that reads a pair's two sides apart."""

import math

import numpy as np

from pg_jax.config.keys import Key, integer
from pg_jax.data.store import TokenStore

KEYS = {
    "train.sorted_batches": Key(
        0,
        integer(0, 64),
        "Where only the likelihood is trained, draw this many batches at once and sort them by "
        "length, to save padding. That makes up to five shapes to compile. 0 is off.",
    ),
}
_WIDTHS = 5  # Each costs a compilation.


def narrow_batch(
    store: TokenStore, examples_NxB: np.ndarray, index: int, limit: int
) -> tuple[np.ndarray, int]:
    """Sorts N global batches by each pair's longer side. Returns one, and a width that holds it."""
    examples, step = examples_NxB.ravel(), math.ceil(limit / _WIDTHS)
    lengths = store.longer_sides(examples)
    chosen_B = np.argsort(lengths, kind="stable").reshape(examples_NxB.shape)[index]
    return examples[chosen_B], min(math.ceil(lengths[chosen_B].max() / step) * step, limit)
