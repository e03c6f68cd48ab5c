"""What sampling and beam search share."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.method import Logits


class Search(NamedTuple):
    advance: Callable[..., Logits]  # That of a `Decoder`, with its params filled in.
    steps: int  # The most tokens in an output, its end included.
    eos: int
    banned: tuple[int, ...]

    def log_probs(self, logits: jax.Array, step: jax.Array) -> jax.Array:
        """The model's own, but -inf for banned tokens and for an output that would be empty."""
        ids = np.arange(logits.shape[-1])
        banned_V = np.isin(ids, self.banned) | ((step == 0) & (ids == self.eos))
        return jnp.where(banned_V, -jnp.inf, jax.nn.log_softmax(logits))


class Outputs(NamedTuple):
    """N outputs for each of B inputs. Length and log-probability count the end, if it came."""

    tokens_BxNxT: jax.Array
    length_BxN: jax.Array
    log_prob_BxN: jax.Array
    finished_BxN: jax.Array


def no_outputs(inputs: int, each: int, steps: int) -> Outputs:
    shape = inputs, each
    tokens_BxNxT = jnp.zeros((*shape, steps), int)
    return Outputs(tokens_BxNxT, jnp.zeros(shape, int), jnp.zeros(shape), jnp.zeros(shape, bool))


def is_done(outputs: Outputs) -> jax.Array:
    """For each input, whether all of its outputs have ended or have no room left."""
    full_BxN = outputs.length_BxN == outputs.tokens_BxNxT.shape[2]
    return (outputs.finished_BxN | full_BxN).all(axis=1)
