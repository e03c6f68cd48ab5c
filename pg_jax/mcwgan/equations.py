"""The equations of the multi-class Wasserstein GAN (An and Liu 2019), apart from any model.

Shapes: B batch, T time, H hidden, N classes, V vocabulary.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp


def wasserstein(real_scores_NxB: jax.Array, generated_scores_NxB: jax.Array) -> jax.Array:
    """An and Liu, Eq. 2, 3 and 7: for each class, its critic's estimate of the distance."""
    return real_scores_NxB.mean(axis=1) - generated_scores_NxB.mean(axis=1)


def hinges(distances_N: jax.Array, alpha: float) -> jax.Array:
    """The bracket of Eq. 4 for each other class. The class to generate is the first."""
    return jax.nn.relu(distances_N[0] - distances_N[1:] + alpha)


def generator_loss(distances_N: jax.Array, alpha: float, beta: float) -> jax.Array:
    """An and Liu, Eq. 4; with two classes, Eq. 5."""
    return (1 - beta) * distances_N[0] + beta * hinges(distances_N, alpha).mean()


def gumbel_softmax(
    logits_V: jax.Array, key: jax.Array, temperature: jax.Array | float, straight_through: bool
) -> jax.Array:
    """An and Liu, Eq. 6. Straight through, the value is one-hot and the gradient is Eq. 6's."""
    noisy_V = (logits_V + jax.random.gumbel(key, logits_V.shape)) / temperature
    soft_V = _softmax(noisy_V, jnp.result_type(logits_V))
    if not straight_through:
        return soft_V
    hard_V = jax.nn.one_hot(argmax(noisy_V), len(soft_V), dtype=soft_V.dtype)
    return hard_V + (soft_V - jax.lax.stop_gradient(soft_V))


def gradient_penalty(
    score: Callable[[jax.Array], jax.Array],
    real_BxTxH: jax.Array,
    generated_BxTxH: jax.Array,
    mix_B: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The last term of An and Liu, Eq. 8, without lambda; and the norms in it. One each a row."""
    mixed_BxTxH = generated_BxTxH + mix_B[:, None, None] * (real_BxTxH - generated_BxTxH)
    gradient_BxTxH = jax.grad(lambda states: score(states).sum())(mixed_BxTxH)
    # Without the epsilon, a zero gradient would make the root's own gradient NaN.
    norm_B = jnp.sqrt(jnp.sum(gradient_BxTxH**2, axis=(1, 2)) + 1e-12)
    return (norm_B - 1) ** 2, norm_B


def critic_loss(distances_N: jax.Array, penalties_NxB: jax.Array, weight: float) -> jax.Array:
    """An and Liu, Eq. 8, summed over the classes as in Algorithm 1."""
    return jnp.sum(weight * penalties_NxB.mean(axis=1) - distances_N)


def argmax(x: jax.Array) -> jax.Array:
    """Over the last axis. On a CPU, two plain reductions are much faster than `jnp.argmax`."""
    x, places = jax.lax.stop_gradient(x).astype(jnp.float32), jnp.arange(x.shape[-1], dtype=float)
    return jnp.where(x == x.max(axis=-1, keepdims=True), places, jnp.inf).min(axis=-1).astype(int)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _softmax(logits_V: jax.Array, dtype: Any) -> jax.Array:
    """Sums in float32, and keeps for the gradient only its result, in `dtype`."""
    return jax.nn.softmax(logits_V).astype(dtype)


def _softmax_gradient(dtype: Any, soft_V: jax.Array, gradient_V: jax.Array) -> tuple[jax.Array]:
    soft_V, gradient_V = soft_V.astype(jnp.float32), gradient_V.astype(jnp.float32)
    # Once rounded, the weights do not sum to 1. That error would swamp a peaked sample's gradient.
    return (soft_V * (gradient_V - jnp.sum(soft_V * gradient_V) / jnp.sum(soft_V)),)


_softmax.defvjp(lambda logits_V, dtype: (_softmax(logits_V, dtype),) * 2, _softmax_gradient)
