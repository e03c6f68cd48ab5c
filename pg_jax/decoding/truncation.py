"""Finds the likeliest tokens without sorting the vocabulary. Shapes: B rows, V vocabulary."""

import jax
import jax.numpy as jnp

_GPU_KERNEL_K = 16  # For a larger k, a GPU sorts the whole row.
_MOST_PASSES = 16  # Beyond so many, a sort is the quicker.


def top_k(scores_BxV: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    """The k highest scores in order, and their places."""
    if not _GPU_KERNEL_K < k <= _MOST_PASSES * _GPU_KERNEL_K:
        return jax.lax.top_k(scores_BxV, k)
    return jax.lax.platform_dependent(
        scores_BxV,
        cuda=lambda x: top_k_in_passes(x, k),
        default=lambda x: tuple(jax.lax.top_k(x, k)),
    )


def top_k_in_passes(scores_BxV: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    """Each pass takes a few, and strikes them out."""
    left_BxV, found = jnp.maximum(scores_BxV, jnp.finfo(scores_BxV.dtype).min), []
    for start in range(0, k, _GPU_KERNEL_K):
        _, places = jax.lax.top_k(left_BxV, min(k - start, _GPU_KERNEL_K))
        left_BxV = jnp.put_along_axis(left_BxV, places, -jnp.inf, axis=1, inplace=False)
        found.append(places)
    places_BxK = jnp.concatenate(found, axis=1)
    return jnp.take_along_axis(scores_BxV, places_BxK, axis=1), places_BxK


def in_nucleus(probs_BxV: jax.Array, p: float) -> jax.Array:
    """Marks the fewest likeliest tokens that add up to p, and any that tie with the last.

    Positive floats are in the order of their bits, so the threshold is found a bit at a time.
    """
    bits_BxV = probs_BxV.view(jnp.int32)

    def with_next_bit(i: jax.Array, least_Bx1: jax.Array) -> jax.Array:
        tried_Bx1 = least_Bx1 | 1 << (29 - i)  # A number under 2 has no higher bit.
        total_Bx1 = jnp.sum(probs_BxV, axis=1, keepdims=True, where=bits_BxV >= tried_Bx1)
        return jnp.where(total_Bx1 >= p, tried_Bx1, least_Bx1)

    return bits_BxV >= jax.lax.fori_loop(0, 30, with_next_bit, 0 * bits_BxV[:, :1])
