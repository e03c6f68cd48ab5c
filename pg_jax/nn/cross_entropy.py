"""Softmax cross-entropy that makes logits a chunk at a time, and only where there is a loss.

Shapes: G groups of rows, N tokens in a group, C tokens in a chunk, F features, V vocabulary.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from pg_jax.data.store import Sentences
from pg_jax.nn.precision import matmul

_CHUNKS = 8


def labels_with_end(sentences: Sentences, eos: int) -> tuple[jax.Array, jax.Array]:
    """Returns what a decoder must predict, and where. An empty row only fills up a batch."""
    labels_BxT = jnp.pad(sentences.tokens_BxT, [(0, 0), (0, 1)])
    place_T, length_Bx1 = jnp.arange(labels_BxT.shape[1]), sentences.length_B[:, None]
    labels_BxT = jnp.where(place_T == length_Bx1, eos, labels_BxT)
    return labels_BxT, (place_T <= length_Bx1) & (length_Bx1 > 0)


def sum_log_probs(logits_BxTxV: jax.Array, labels_BxT: jax.Array, real_BxT: jax.Array) -> jax.Array:
    """Returns the log-probability of each row's real labels."""
    losses_BxT = optax.softmax_cross_entropy_with_integer_labels(logits_BxTxV, labels_BxT)
    return -jnp.sum(losses_BxT, axis=1, where=real_BxT)


def weighted_cross_entropy(
    features_BxLxF: jax.Array,
    output_VxF: jax.Array,
    labels_BxL: jax.Array,
    weights_BxL: jax.Array,
    groups: int,
    bfloat16: bool,
) -> tuple[jax.Array, jax.Array]:
    """Returns the weighted sum of the losses of `features @ output.T`, and each token's own loss.

    Only the sum has a gradient, and a token's loss means nothing where its weight is 0.
    Weighted tokens move to the front of their group. A group lies on one device if `groups`
    is a multiple of the device count, so that none crosses to another.
    """
    size = labels_BxL.size // groups
    order_GxN = jnp.argsort(weights_BxL.reshape(groups, size) == 0, axis=1, stable=True)

    def chunks(x: jax.Array) -> jax.Array:
        x = jax.vmap(lambda group, order: group[order])(x.reshape(groups, size, -1), order_GxN)
        x = jnp.pad(x, [(0, 0), (0, -size % _CHUNKS), (0, 0)])
        return x.reshape(groups, _CHUNKS, -1, x.shape[-1]).swapaxes(0, 1)

    labels, weights = chunks(labels_BxL)[..., 0], chunks(weights_BxL)[..., 0]
    total, losses = _chunked(bfloat16, chunks(features_BxLxF), output_VxF.T, labels, weights)
    losses_GxN = jax.lax.stop_gradient(losses).swapaxes(0, 1).reshape(groups, -1)
    losses_GxN = jnp.take_along_axis(losses_GxN, jnp.argsort(order_GxN, axis=1), axis=1)
    return total, losses_GxN.reshape(labels_BxL.shape)


def _with_gradient(
    bfloat16: bool,
    features: jax.Array,
    output_FxV: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
) -> tuple[tuple[jax.Array, jax.Array], tuple[jax.Array, jax.Array | None]]:
    """Takes each chunk's gradient while its logits are at hand, so that none are stored."""

    def chunk_loss(features_GxCxF: jax.Array, output_FxV: jax.Array, i: jax.Array) -> Any:
        logits_GxCxV = matmul(features_GxCxF, output_FxV, bfloat16)
        losses_GxC = optax.softmax_cross_entropy_with_integer_labels(logits_GxCxV, labels[i])
        return jnp.sum(weights[i] * losses_GxC), losses_GxC

    def add_chunk(carry: Any) -> Any:
        i, losses, features_grad, output_grad = carry
        gradient = jax.grad(chunk_loss, (0, 1), has_aux=True)
        (by_features, by_output), losses_GxC = gradient(features[i], output_FxV, i)
        losses, features_grad = losses.at[i].set(losses_GxC), features_grad.at[i].set(by_features)
        return i + 1, losses, features_grad, None if frozen else output_grad + by_output

    def chunks_remain(carry: Any) -> jax.Array:
        i, *_ = carry
        # The first bound follows from the second, but `pg-jax plan` can only read a constant.
        return (i < _CHUNKS) & (i < chunks_with_a_loss)

    frozen = output_FxV.dtype == jnp.bfloat16
    no_grad_yet = None if frozen else jnp.zeros_like(output_FxV)
    start = 0, jnp.zeros(labels.shape), jnp.zeros_like(features), no_grad_yet
    chunks_with_a_loss = jnp.any(weights != 0, axis=(1, 2)).sum()
    _, losses, features_grad, output_grad = jax.lax.while_loop(chunks_remain, add_chunk, start)
    return (jnp.sum(weights * losses), losses), (features_grad, output_grad)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _chunked(bfloat16: bool, *arrays: jax.Array) -> tuple[jax.Array, jax.Array]:
    outputs, _ = _with_gradient(bfloat16, *arrays)
    return outputs


def _backward(bfloat16: bool, gradients: Any, cotangents: Any) -> Any:
    total_grad, _ = cotangents
    return *jax.tree.map(lambda gradient: total_grad * gradient, gradients), None, None


_chunked.defvjp(_with_gradient, _backward)
