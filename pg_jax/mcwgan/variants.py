"""Our additions to An and Liu's equations. docs/mcwgan.md says what each is for.

Shapes: B batch, T time, E embedding, C code.
"""

from functools import partial

import jax
import jax.numpy as jnp

from pg_jax.data.store import Sentences
from pg_jax.mcwgan.recurrent import Term, is_real
from pg_jax.mcwgan.rows import DECOY, DECOYS_ORDER, RECONSTRUCTED, draw_per_row
from pg_jax.method import Params
from pg_jax.parallel import in_step


def fewer_reconstructions(terms: list[Term], keys_B: jax.Array, share: float) -> list[Term]:
    """Eq. 1 counts only a share of the pairs."""
    if share == 1:
        return terms
    if len(terms) == 2:  # With one class there is no critic to need the sources' states.
        terms = terms[1:]
    chosen_B = draw_per_row(partial(jax.random.bernoulli, p=share), keys_B, RECONSTRUCTED)
    return [term._replace(weight_B=term.weight_B * chosen_B) for term in terms]


def code_mismatch(transcoded_BxC: jax.Array, encoded_BxC: jax.Array) -> jax.Array:
    """The squared distance from trs(x | z) to enc(y). Only the transcoder is to move."""
    return jnp.sum((transcoded_BxC - jax.lax.stop_gradient(encoded_BxC)) ** 2, axis=1).mean()


def transcoder_from_encoder(generator: Params) -> Params:
    """Then trs(x | z) = enc(x): the weights that read z, which come last, start at zero."""

    def copy(own: jax.Array, encoders: jax.Array) -> jax.Array:
        return jnp.zeros_like(own).at[: len(encoders)].set(encoders)

    transcoder = jax.tree.map(copy, generator["transcoder"], generator["encoder"])
    return generator | {"transcoder": transcoder}


def with_decoys(
    generator: Params,
    words_BxTxE: jax.Array,
    length_B: jax.Array,
    targets: Sentences,
    keys_B: jax.Array,
    share: float,
) -> tuple[jax.Array, jax.Array]:
    """In a share of the rows, the real target's words, shuffled, replace the generated ones."""
    tokens_BxT = shuffled(targets, draw_per_row(lambda key: key, keys_B, DECOYS_ORDER))
    decoys_BxTxE = in_step.look_up(jax.lax.stop_gradient(generator["embedding"]), tokens_BxT)
    decoy_B = draw_per_row(partial(jax.random.bernoulli, p=share), keys_B, DECOY)
    words_BxTxE = jnp.where(decoy_B[:, None, None], decoys_BxTxE, words_BxTxE)
    return words_BxTxE, jnp.where(decoy_B, targets.length_B, length_B)


def shuffled(sentences: Sentences, keys_B: jax.Array) -> jax.Array:
    """Each sentence's tokens in a random order, with its padding still last."""
    draws_BxT = jax.vmap(lambda key: jax.random.uniform(key, sentences[0].shape[1:]))(keys_B)
    order_BxT = jnp.argsort(jnp.where(is_real(*sentences), draws_BxT, 1), axis=1)
    return jnp.take_along_axis(sentences.tokens_BxT, order_BxT, axis=1)
