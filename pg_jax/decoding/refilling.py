"""Keeps a batch full: an input that has ended gives its place to one that waits."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.decoding.search import Outputs, is_done
from pg_jax.decoding.stepping import Chosen, UnderWay

_REFILLS_PER_BATCH = 16  # A refill has its own cost, so a few places are freed first.


def refilled(
    begun: Iterable[tuple[dict[int, int], UnderWay]],
    step: Callable[[UnderWay], UnderWay],
    sizes: Sequence[int],
) -> Iterator[tuple[int, Outputs]]:
    """Yields each input's number and outputs.

    `begun` is lazy, and gives a few inputs at a time with their first tokens, after the number of
    the input in each row. The batch has the first of `sizes` places. Once it is half empty for
    good, its inputs move on to a batch of the next size.
    """
    size, *smaller = sizes
    later, batch, input_at = iter(begun), None, dict[int, int]()
    free, waiting, few = list(range(size)), dict[int, int](), size // 2 if smaller else 0
    while True:
        while free:
            if not waiting:
                waiting, fresh = next(later, ({}, None))
            if not (waiting and fresh):
                break
            if not batch and len(waiting) == len(fresh.chosen.seed_B) == size:
                batch, input_at, waiting, free = fresh, waiting, {}, []
                break
            place_F = np.full(len(fresh.chosen.seed_B), size, np.int32)
            while free and waiting:
                (row, number), place = waiting.popitem(), free.pop()
                place_F[row], input_at[place] = place, number
            batch = _moved(batch or _idle(fresh, size), fresh, place_F)
        if not batch or (free and len(input_at) <= few):
            yield from refilled([(input_at, batch)], step, smaller) if batch and input_at else ()
            return
        until = size - few if free else max(size // _REFILLS_PER_BATCH, 1)
        while (done_B := is_done(outputs := jax.device_get(batch.chosen.outputs))).sum() < until:
            batch = step(batch)
        free = np.flatnonzero(done_B).tolist()
        for place in filter(input_at.__contains__, free):
            yield input_at.pop(place), Outputs(*(array[place] for array in outputs))


def _idle(like: UnderWay, size: int) -> UnderWay:
    """A whole batch, in which every place is done."""
    layout = like.chosen.outputs.length_BxN.sharding
    cache = jax.tree.map(
        lambda array: _jitted(_repeated, layout, static=1)(array, size), like.cache
    )
    return UnderWay(cache, _jitted(_ended, layout, static=1)(like.chosen, size))


def _moved(batch: UnderWay, fresh: UnderWay, place_F: np.ndarray) -> UnderWay:
    """The cache goes an array at a time: layers are alike, so few programs serve them all."""
    layout = fresh.chosen.outputs.length_BxN.sharding
    in_place = functools.partial(_jitted(_placed, layout, donated=1), place_F)
    chosen = _jitted(_placed, layout)(place_F, batch.chosen, fresh.chosen)
    return UnderWay(jax.tree.map(in_place, batch.cache, fresh.cache), chosen)


@functools.cache
def _jitted(function: Callable[..., Any], layout: Any, donated: Any = (), static: Any = ()) -> Any:
    """Every result is laid out as the fresh rows are, or a step would compile again."""
    run = jax.jit(function, donate_argnums=donated, static_argnums=static, out_shardings=layout)
    if jax.default_backend() != "cpu":
        return run
    # These move rows between devices. Simulated ones can deadlock if two such programs overlap.
    return lambda *arguments: jax.block_until_ready(run(*arguments))


def _repeated(tree: Any, size: int) -> Any:
    return jax.tree.map(lambda array: jnp.repeat(array[:1], size, axis=0), tree)


def _ended(like: Chosen, size: int) -> Chosen:
    chosen = _repeated(like, size)
    ended_BxN = jnp.ones_like(chosen.outputs.finished_BxN)
    return chosen._replace(outputs=chosen.outputs._replace(finished_BxN=ended_BxN))


def _placed(place_F: jax.Array, old: Any, new: Any) -> Any:
    """A row whose place is past the end is left out."""
    return jax.tree.map(lambda kept, rows: kept.at[place_F].set(rows, mode="drop"), old, new)
