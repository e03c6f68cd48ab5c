"""Our additions to An and Liu's equations. docs/mcwgan.md says what each is for.

Shapes: B batch, T time, C code.
"""

import jax
import jax.numpy as jnp

from pg_jax.data.store import Sentences
from pg_jax.mcwgan.recurrent import is_real
from pg_jax.method import Params


def code_mismatch(transcoded_BxC: jax.Array, encoded_BxC: jax.Array) -> jax.Array:
    """The squared distance from trs(x | z) to enc(y). Only the transcoder is to move."""
    return jnp.sum((transcoded_BxC - jax.lax.stop_gradient(encoded_BxC)) ** 2, axis=1).mean()


def transcoder_from_encoder(generator: Params) -> Params:
    """Then trs(x | z) = enc(x): the weights that read z, which come last, start at zero."""

    def copy(own: jax.Array, encoders: jax.Array) -> jax.Array:
        return jnp.zeros_like(own).at[: len(encoders)].set(encoders)

    transcoder = jax.tree.map(copy, generator["transcoder"], generator["encoder"])
    return generator | {"transcoder": transcoder}


def shuffled(sentences: Sentences, keys_B: jax.Array) -> jax.Array:
    """Each sentence's tokens in a random order, with its padding still last."""
    draws_BxT = jax.vmap(lambda key: jax.random.uniform(key, sentences[0].shape[1:]))(keys_B)
    order_BxT = jnp.argsort(jnp.where(is_real(*sentences), draws_BxT, 1), axis=1)
    return jnp.take_along_axis(sentences.tokens_BxT, order_BxT, axis=1)
