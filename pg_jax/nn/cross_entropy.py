"""Softmax cross-entropy that makes logits a chunk at a time, and only where there is a loss.

Shapes: N tokens on a device, C tokens in a chunk, F features, V vocabulary.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from pg_jax.data.store import Sentences
from pg_jax.nn.precision import activation_type, matmul, matmul_transposed, summed_outer_products
from pg_jax.parallel import in_step

_CHUNKS = 8
_FLOAT32 = jnp.dtype(jnp.float32)


class TokenLogits(NamedTuple):
    """What a token's loss may depend on. Each has one number for each token."""

    log_total: jax.Array  # log Z: the log of the sum of the exponentials of its logits.
    own: jax.Array  # The label's logit.
    mean: jax.Array  # Over the vocabulary.


TokenLoss = Callable[[TokenLogits], jax.Array]


def cross_entropy(logits: TokenLogits, label_smoothing: float = 0.0) -> jax.Array:
    if not label_smoothing:
        return logits.log_total - logits.own
    return logits.log_total - (1 - label_smoothing) * logits.own - label_smoothing * logits.mean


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
    token_loss: TokenLoss = cross_entropy,
) -> tuple[jax.Array, jax.Array]:
    """Returns the weighted sum of the losses of `features @ output.T`, and each cross-entropy.

    Only the sum has a gradient, and a token's cross-entropy means nothing where its weight is 0.
    With `bfloat16`, the logits and their gradient are kept in it, and only sums are in float32.
    """
    dtype = activation_type(bfloat16)
    if bfloat16:
        output_VxF = output_VxF.astype(dtype)
    features_NxF = features_BxLxF.reshape(labels_BxL.size, -1).astype(dtype)
    tokens = features_NxF, labels_BxL.ravel(), weights_BxL.ravel().astype(float)
    local = functools.partial(_on_one_device, token_loss)
    totals, losses_N = in_step.on_own_rows(local, output_VxF, *tokens)
    return totals.sum(), jax.lax.stop_gradient(losses_N).reshape(labels_BxL.shape)


def _chunk_loss(
    token_loss: TokenLoss,
    output_VxF: jax.Array,
    features_CxF: jax.Array,
    labels_C: jax.Array,
    weights_C: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The weighted sum, each token's cross-entropy, and the sum's gradient by the logits.

    For the plain cross-entropy, that gradient is the softmax less the one-hot label.
    """
    logits_CxV, words = matmul_transposed(features_CxF, output_VxF), len(output_VxF)
    own_C = jnp.take_along_axis(logits_CxV, labels_C[:, None], axis=1, mode="clip")[:, 0]
    log_total_C = jax.nn.logsumexp(logits_CxV.astype(float), axis=1)
    logits = TokenLogits(log_total_C, own_C.astype(float), logits_CxV.mean(axis=1, dtype=float))
    total, by = jax.value_and_grad(lambda x: jnp.sum(weights_C * token_loss(x)))(logits)
    gradient_CxV = by.log_total[:, None] * jnp.exp(logits_CxV - log_total_C[:, None])
    gradient_CxV += jnp.where(jnp.arange(words) == labels_C[:, None], by.own[:, None], 0)
    gradient_CxV += by.mean[:, None] / words
    return total, cross_entropy(logits), gradient_CxV.astype(logits_CxV.dtype)


def _with_gradients(
    token_loss: TokenLoss,
    output_VxF: jax.Array,
    features_NxF: jax.Array,
    labels_N: jax.Array,
    weights_N: jax.Array,
) -> Any:
    """Takes each chunk's gradients while its logits are at hand, so that none are stored."""
    count, size = len(labels_N), -(-len(labels_N) // _CHUNKS)
    bfloat16, with_a_weight = features_NxF.dtype == jnp.bfloat16, jnp.count_nonzero(weights_N)
    # Tokens with a weight come first. A place past the end has none, and its results are dropped.
    (places,) = jnp.nonzero(weights_N, size=_CHUNKS * size, fill_value=count)

    def add_chunk(carry: Any) -> Any:
        i, (total, losses_N), (by_output_VxF, by_features_NxF) = carry
        places_C = jax.lax.dynamic_slice_in_dim(places, i * size, size)
        features_CxF, *rest = (_at(x, places_C) for x in (features_NxF, labels_N, weights_N))
        more, losses_C, by_logits_CxV = _chunk_loss(token_loss, output_VxF, features_CxF, *rest)
        by_output_VxF += summed_outer_products(by_logits_CxV, features_CxF, bfloat16, _FLOAT32)
        by_features_NxF = by_features_NxF.at[places_C].set(matmul(by_logits_CxV, output_VxF))
        results = total + more, losses_N.at[places_C].set(losses_C)
        return i + 1, results, (by_output_VxF, by_features_NxF)

    zeros = jnp.zeros(output_VxF.shape), jnp.zeros_like(features_NxF)
    _, results, (by_output_VxF, by_features_NxF) = jax.lax.while_loop(
        lambda carry: carry[0] * size < with_a_weight,
        add_chunk,
        (0, (jnp.zeros(1), jnp.zeros(count)), zeros),
    )
    return results, (by_output_VxF.astype(output_VxF.dtype), by_features_NxF)


def _at(x: jax.Array, places: jax.Array) -> jax.Array:
    return jnp.take(x, places, axis=0, mode="fill", fill_value=0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _on_one_device(token_loss: TokenLoss, *arrays: jax.Array) -> tuple[jax.Array, jax.Array]:
    results, _ = _with_gradients(token_loss, *arrays)
    return results


def _backward(token_loss: TokenLoss, gradients: Any, cotangents: Any) -> Any:
    by_total, _ = cotangents
    return *((by_total[0] * x).astype(x.dtype) for x in gradients), None, None


_on_one_device.defvjp(_with_gradients, _backward)
