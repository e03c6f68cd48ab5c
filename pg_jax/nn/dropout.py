"""Dropout whose mask is cheap enough to be made again for the gradient, and never stored."""

import jax
import jax.numpy as jnp
import numpy as np


def dropout(x: jax.Array, rate: float, key: jax.Array) -> jax.Array:
    """The mask is a hash of the key and each element's index, and so the same on any mesh.

    JAX's own generator takes about ten times the arithmetic.
    """
    bits = jnp.zeros(x.shape, jnp.uint32)
    for axis, size in enumerate(x.shape):
        bits = bits * size + jax.lax.broadcasted_iota(jnp.uint32, x.shape, axis)
    for word in jax.random.key_data(key):
        bits = _mixed(bits ^ word)
    return jnp.where(bits >= np.uint32(rate * 2**32), x / (1 - rate), 0)


def _mixed(bits: jax.Array) -> jax.Array:
    """The last step of MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
