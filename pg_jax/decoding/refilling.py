"""Keeps a batch full: an input that has ended gives its place to one that waits."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.decoding.search import Outputs, is_done

UnderWay = Any  # `Samples` or `Beams`: arrays with a row for each place, `outputs` among them.

_REFILLS_PER_BATCH = 16  # Each refill waits for the host, so a few places are freed first.
_FEW = 8  # A small batch's step takes about an eighth of the time of a full one's.


def refilled(
    begun: Iterable[tuple[dict[int, int], UnderWay]],
    extend: Callable[[UnderWay, int], UnderWay],
    sizes: Sequence[int],
) -> Iterator[tuple[int, Outputs]]:
    """Yields each input's number and outputs.

    `begun` is lazy, and gives a few inputs at a time with their first tokens, after the number of
    the input in each row. `extend` goes on until the given number of places are done. The batch
    has the first of `sizes` places, and its last few inputs move on to a batch of the next size.
    """
    size, *smaller = sizes
    later, batch, input_at = iter(begun), None, dict[int, int]()
    free, waiting, few = list(range(size)), dict[int, int](), size // _FEW if smaller else 0
    while True:
        while free:
            if not waiting:
                waiting, fresh = next(later, ({}, None))
            if not (count := min(len(free), len(waiting))):
                break
            layout = jax.tree.leaves(fresh)[0].sharding
            moves_Bx2 = np.zeros((size, 2), np.int32)
            for move in moves_Bx2[:count]:
                (row, number), place = waiting.popitem(), free.pop()
                move[:], input_at[place] = (row, place), number
            batch = batch or _jitted(_idle, layout)(fresh, moves_Bx2)
            batch = _jitted(_moved, layout, 0)(batch, fresh, moves_Bx2, count)
        if free and len(input_at) <= few:
            yield from refilled([(input_at, batch)], extend, smaller) if input_at else ()
            return
        batch = extend(batch, size - few if free else max(size // _REFILLS_PER_BATCH, 1))
        outputs = jax.tree.map(np.array, batch.outputs)
        free = np.flatnonzero(is_done(outputs)).tolist()
        for place in filter(input_at.__contains__, free):
            yield input_at.pop(place), Outputs(*(array[place] for array in outputs))


def is_few(inputs: int, size: int) -> bool:
    """Whether so many inputs are done sooner in small batches than in one of this size."""
    return inputs <= size // _FEW


@functools.cache
def _jitted(
    function: Callable[..., UnderWay], layout: Any, donated: Any = ()
) -> Callable[..., UnderWay]:
    """Every result is laid out as the fresh rows are, or `extend` would compile again."""
    return jax.jit(function, donate_argnums=donated, out_shardings=layout)


def _idle(like: UnderWay, moves_Bx2: jax.Array) -> UnderWay:
    """A whole batch, in which every place is done."""
    batch = jax.tree.map(lambda array: jnp.repeat(array[:1], len(moves_Bx2), axis=0), like)
    ended_BxN = jnp.ones_like(batch.outputs.finished_BxN)
    return batch._replace(outputs=batch.outputs._replace(finished_BxN=ended_BxN))


def _moved(batch: UnderWay, fresh: UnderWay, moves_Bx2: jax.Array, count: int) -> UnderWay:
    def move(i: jax.Array, batch: UnderWay) -> UnderWay:
        row, place = moves_Bx2[i]
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new[row], place, 0),
            batch,
            fresh,
        )

    return jax.lax.fori_loop(0, count, move, batch)
