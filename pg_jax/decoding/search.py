"""What sampling and beam search share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Search(NamedTuple):
    # (cache, each row's last token, the step at which it came) -> the next logits and cache
    next_logits: Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]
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
