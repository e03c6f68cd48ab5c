"""Makes a `Decoder` of a model that knows nothing of beams: each has a copy of the cache."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.method import Cache, Decoder, Logits, Params


def copying_decoder(prefill: Callable[..., Logits], next_logits: Callable[..., Logits]) -> Decoder:
    """Both functions give logits and a cache, with a row for each output under way.

    `prefill` takes the params, B sources, BxM keys and the most steps to come, and starts M outputs
    for each source. `next_logits` takes the params, the cache, each row's last token, and its step.
    """

    def start(params: Params, sources: Any, keys_BxM: jax.Array, beams: int, steps: int) -> Logits:
        logits_BxV, cache = prefill(params, sources, keys_BxM, steps)
        if beams > 1:
            cache = jax.tree.map(lambda array: jnp.repeat(array[:, None], beams, axis=1), cache)
        return logits_BxV, cache

    def advance(
        params: Params, cache: Cache, parent_BxN: jax.Array, token_BxN: jax.Array, step_B: jax.Array
    ) -> Logits:
        rows, beams = parent_BxN.shape
        if beams == 1:  # It is its own parent, so its cache can be updated in place.
            logits_BxV, cache = next_logits(params, cache, token_BxN[:, 0], step_B)
            return logits_BxV[:, None], cache
        # By row, so that no device asks for another's.
        cache = jax.tree.map(lambda array: jax.vmap(operator.getitem)(array, parent_BxN), cache)
        cache = jax.tree.map(lambda array: array.reshape(rows * beams, *array.shape[2:]), cache)
        found = next_logits(params, cache, token_BxN.ravel(), jnp.repeat(step_B, beams))
        return jax.tree.map(lambda array: array.reshape(rows, beams, *array.shape[1:]), found)

    return Decoder(lambda params, sources: sources, start, advance)
