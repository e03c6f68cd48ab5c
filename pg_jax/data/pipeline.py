"""Runs a batch function ahead of the training loop, on tf.data's threads."""

from collections.abc import Callable, Iterator
from typing import Any

import jax

from pg_jax.data.quiet_tensorflow import import_tensorflow

_BATCHES_AHEAD = 4


def prefetch(batch_at: Callable[[int], Any], start: int, stop: int) -> Iterator[Any]:
    """Yields `batch_at(step)`, a tree of NumPy arrays, for each step in order."""
    tf = import_tensorflow()
    leaves, structure = jax.tree.flatten(batch_at(start))
    dtypes = [leaf.dtype for leaf in leaves]

    def load(step: Any) -> tuple[Any, ...]:
        flat = tf.numpy_function(lambda k: jax.tree.leaves(batch_at(int(k))), [step], dtypes)
        return tuple(tf.nest.flatten(flat))

    dataset = tf.data.Dataset.range(start, stop).map(
        tf.autograph.experimental.do_not_convert(load),
        num_parallel_calls=_BATCHES_AHEAD,
        deterministic=True,
    )
    for flat in dataset.prefetch(_BATCHES_AHEAD).as_numpy_iterator():
        yield jax.tree.unflatten(structure, flat)
