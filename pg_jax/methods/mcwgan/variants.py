"""Our additions to An and Liu's equations. docs/mcwgan.md says what each is for.

Shapes: B batch, C code.
"""

import jax
import jax.numpy as jnp

from pg_jax.methods import Params


def code_mismatch(transcoded_BxC: jax.Array, encoded_BxC: jax.Array) -> jax.Array:
    """The squared distance from trs(x | z) to enc(y). Only the transcoder is to move."""
    return jnp.sum((transcoded_BxC - jax.lax.stop_gradient(encoded_BxC)) ** 2, axis=1).mean()


def transcoder_from_encoder(generator: Params) -> Params:
    """Then trs(x | z) = enc(x): the weights that read z, which come last, start at zero."""

    def copy(own: jax.Array, encoders: jax.Array) -> jax.Array:
        return jnp.zeros_like(own).at[: len(encoders)].set(encoders)

    transcoder = jax.tree.map(copy, generator["transcoder"], generator["encoder"])
    return generator | {"transcoder": transcoder}
