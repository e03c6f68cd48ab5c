"""Softmax cross-entropy that makes logits a chunk at a time, and only where there is a loss.

Shapes: N tokens on a device, C tokens in a chunk, F features, V vocabulary.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from pg_jax.data.store import Sentences
from pg_jax.nn.precision import activation_type, matmul, matmul_transposed, summed_outer_products
from pg_jax.parallel import in_step

_CHUNKS = 8
_FLOAT32 = jnp.dtype(jnp.float32)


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
    bfloat16: bool,
) -> tuple[jax.Array, jax.Array]:
    """Returns the weighted sum of the losses of `features @ output.T`, and each token's own loss.

    Only the sum has a gradient, and a token's loss means nothing where its weight is 0. With
    `bfloat16`, the logits and their gradient are kept in it, and only sums are in float32.
    """
    dtype = activation_type(bfloat16)
    if bfloat16:
        output_VxF = output_VxF.astype(dtype)
    features_NxF = features_BxLxF.reshape(labels_BxL.size, -1).astype(dtype)
    tokens = features_NxF, labels_BxL.ravel(), weights_BxL.ravel().astype(float)
    totals, losses_N = in_step.on_own_rows(_on_one_device, output_VxF, *tokens)
    return totals.sum(), jax.lax.stop_gradient(losses_N).reshape(labels_BxL.shape)


def _chunk_loss(
    output_VxF: jax.Array, features_CxF: jax.Array, labels_C: jax.Array, weights_C: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each token's loss, and the weighted sum's gradient by the logits: softmax less one-hot."""
    logits_CxV = matmul_transposed(features_CxF, output_VxF)
    log_total_Cx1 = jax.nn.logsumexp(logits_CxV.astype(float), axis=1, keepdims=True)
    own_Cx1 = jnp.take_along_axis(logits_CxV, labels_C[:, None], axis=1, mode="clip")
    is_label_CxV = jnp.arange(len(output_VxF)) == labels_C[:, None]
    gradient_CxV = (jnp.exp(logits_CxV - log_total_Cx1) - is_label_CxV) * weights_C[:, None]
    return (log_total_Cx1 - own_Cx1)[:, 0], gradient_CxV.astype(logits_CxV.dtype)


def _with_gradients(
    output_VxF: jax.Array, features_NxF: jax.Array, labels_N: jax.Array, weights_N: jax.Array
) -> Any:
    """Takes each chunk's gradients while its logits are at hand, so that none are stored."""
    count, size = len(labels_N), -(-len(labels_N) // _CHUNKS)
    bfloat16 = features_NxF.dtype == jnp.bfloat16
    # Tokens with a weight come first. A place past the end has none, and its results are dropped.
    (places,) = jnp.nonzero(weights_N, size=_CHUNKS * size, fill_value=count)

    def add_chunk(carry: Any) -> Any:
        i, losses_N, by_output_VxF, by_features_NxF = carry
        places_C = jax.lax.dynamic_slice_in_dim(places, i * size, size)
        features_CxF, *rest = (_at(x, places_C) for x in (features_NxF, labels_N, weights_N))
        losses_C, by_logits_CxV = _chunk_loss(output_VxF, features_CxF, *rest)
        return (
            i + 1,
            losses_N.at[places_C].set(losses_C),
            by_output_VxF + summed_outer_products(by_logits_CxV, features_CxF, bfloat16, _FLOAT32),
            by_features_NxF.at[places_C].set(matmul(by_logits_CxV, output_VxF)),
        )

    def chunks_remain(carry: Any) -> jax.Array:
        return carry[0] * size < with_a_weight

    with_a_weight = jnp.count_nonzero(weights_N)
    start = 0, jnp.zeros(count), jnp.zeros(output_VxF.shape), jnp.zeros_like(features_NxF)
    _, losses_N, by_output_VxF, by_features_NxF = jax.lax.while_loop(
        chunks_remain, add_chunk, start
    )
    total = jnp.sum(weights_N * losses_N, keepdims=True)
    return (total, losses_N), (by_output_VxF.astype(output_VxF.dtype), by_features_NxF)


def _at(x: jax.Array, places: jax.Array) -> jax.Array:
    return jnp.take(x, places, axis=0, mode="fill", fill_value=0)


@jax.custom_vjp
def _on_one_device(*arrays: jax.Array) -> tuple[jax.Array, jax.Array]:
    results, _ = _with_gradients(*arrays)
    return results


def _backward(gradients: Any, cotangents: Any) -> Any:
    by_total, _ = cotangents
    return *((by_total[0] * x).astype(x.dtype) for x in gradients), None, None


_on_one_device.defvjp(_with_gradients, _backward)
