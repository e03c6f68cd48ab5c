"""What sampling and beam search share. Shapes: B inputs, N outputs of each, V vocabulary."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Outputs(NamedTuple):
    """Length and log-probabilities count the end, if it came."""

    tokens_BxNxT: jax.Array
    length_BxN: jax.Array
    log_prob_BxN: jax.Array
    unsteered_BxN: jax.Array  # The log-probability by the model alone.
    finished_BxN: jax.Array


class Choice(NamedTuple):
    """Each output after a step: the one that it extends, its token, and its log-probability."""

    parent_BxN: jax.Array
    token_BxN: jax.Array
    log_prob_BxN: jax.Array


class Search(NamedTuple):
    steps: int  # The most tokens in an output, its end included.
    eos: int
    banned: tuple[int, ...]

    def no_outputs(self, inputs: int, each: int) -> Outputs:
        """An input's beams all start alike, so only its first may be extended."""
        zeros_BxN = jnp.zeros((inputs, each))
        return Outputs(
            jnp.zeros((inputs, each, self.steps), int),
            zeros_BxN.astype(int),
            zeros_BxN.at[:, 1:].set(-jnp.inf),
            zeros_BxN,
            zeros_BxN.astype(bool),
        )

    def log_probs(self, logits_BxNxV: jax.Array, outputs: Outputs) -> jax.Array:
        """They are -inf for banned tokens, and for an output that would be empty."""
        ids, first_Bx1x1 = np.arange(logits_BxNxV.shape[-1]), written(outputs)[:, None, None] == 0
        banned = np.isin(ids, self.banned) | (first_Bx1x1 & (ids == self.eos))
        return jnp.where(banned, -jnp.inf, jax.nn.log_softmax(logits_BxNxV))

    def extended(self, old: Outputs, choice: Choice, unsteered_BxNxV: jax.Array) -> Outputs:
        """Adds the chosen tokens. An input that is done stays as it is."""

        def one(old: Outputs, new: Choice, logits_NxV: jax.Array, done: jax.Array) -> Outputs:
            (parent_N, token_N, log_prob_N), step = new, old.length_BxN.max()
            tokens_NxT, length_N, _, unsteered_N, ended_N = (array[parent_N] for array in old)
            own_N = logits_NxV[parent_N, token_N] - jax.nn.logsumexp(logits_NxV, axis=1)[parent_N]
            grown = Outputs(
                jnp.where(jnp.arange(self.steps) == step, token_N[:, None], tokens_NxT),
                length_N + ~ended_N,
                log_prob_N,
                unsteered_N + jnp.where(ended_N, 0.0, own_N),
                token_N == self.eos,
            )
            return jax.tree.map(lambda kept, added: jnp.where(done, kept, added), old, grown)

        return jax.vmap(one)(old, choice, unsteered_BxNxV, is_done(old))


def written(outputs: Outputs) -> jax.Array:
    """For each input, the number of steps that it has taken."""
    return outputs.length_BxN.max(axis=1)


def is_done(outputs: Outputs) -> jax.Array:
    """For each input, whether all of its outputs have ended or have no room left."""
    full_BxN = outputs.length_BxN == outputs.tokens_BxNxT.shape[2]
    return (outputs.finished_BxN | full_BxN).all(axis=1)
