"""Attention, with its masks, rotary positions and cache.

Shapes: B batch, L new tokens, K tokens attended to, H heads, G key-value heads, E head width.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.lm.transformer_config import TransformerConfig
from pg_jax.nn import quantization
from pg_jax.nn.precision import (
    activation_type,
    cpu_materialize,
    matmul,
    matmul_transposed,
    summed_outer_products,
)

# One layer's keys and values, each BxGxKxE, and quantized if the weights are.
LayerCache = tuple[Any, Any]


class Context(NamedTuple):
    """What a layer needs to know of the tokens' places."""

    mask_BxLxK: jax.Array
    rotation: tuple[jax.Array, jax.Array] | None  # The cosines and sines of rotary positions.
    bias_BxHxLxK: jax.Array | None = None  # Is added to the scores.
    cache_index: Any = None  # Where the tokens go in a cache: one place, or one for each row.

    @classmethod
    def of(cls, c: TransformerConfig, positions_BxL: jax.Array, mask_BxLxK: jax.Array) -> "Context":
        signed_speeds = jnp.stack([-rotary_speeds(c), rotary_speeds(c)])
        angles = positions_BxL[:, None, :, None, None] * signed_speeds
        rotation = cpu_materialize(jnp.cos(angles)), cpu_materialize(jnp.sin(angles))
        return cls(within_window(mask_BxLxK, c.window), rotation if c.traits.rotary else None)


def attend(
    query_BxHxLxE: jax.Array, key_BxGxKxE: Any, value_BxGxKxE: Any, context: Context
) -> jax.Array:
    """With a quantized cache, both products are taken in its own type."""
    rows, _, length, width = query_BxHxLxE.shape
    # The queries of the heads that share a key-value head go into one product.
    query = query_BxHxLxE.reshape(rows, jax.tree.leaves(key_BxGxKxE)[0].shape[1], -1, width)
    seen = context.mask_BxLxK, context.bias_BxHxLxK
    if isinstance(key_BxGxKxE, quantization.Quantized):
        weights = _softmax(quantization.row_products(query, key_BxGxKxE), *seen, width)
        attended = quantization.row_sums(weights, value_BxGxKxE)
    else:
        attended = _attend(query, key_BxGxKxE, value_BxGxKxE, *seen)
    return attended.reshape(query_BxHxLxE.shape).swapaxes(1, 2).reshape(rows, length, -1)


def attend_fused(query: jax.Array, key: jax.Array, value: jax.Array, context: Context) -> jax.Array:
    """On a GPU, cuDNN's kernel never stores the scores. It takes only bfloat16."""
    on_cudnn = query.dtype == jnp.bfloat16 and jax.default_backend() == "gpu"
    kernel: Any = "cudnn" if on_cudnn else "xla"
    bias = jax.tree.map(lambda x: x.astype(query.dtype), context.bias_BxHxLxK)
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    attended_BxLxHxE = jax.nn.dot_product_attention(
        query, key, value, bias, context.mask_BxLxK[:, None], implementation=kernel
    )
    return attended_BxLxHxE.reshape(*attended_BxLxHxE.shape[:2], -1)


def _softmax(scores: jax.Array, mask_BxLxK: jax.Array, bias: Any, width: int) -> jax.Array:
    """Its sums are in float32, and its result has the scores' type."""
    by_head = scores.reshape(len(scores), -1, *mask_BxLxK.shape[1:])
    by_head = by_head.astype(float) * width**-0.5
    masked = jnp.where(mask_BxLxK[:, None], by_head if bias is None else by_head + bias, -1e30)
    return jax.nn.softmax(masked).astype(scores.dtype).reshape(scores.shape)


def _attend_forward(
    query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array, bias: Any
) -> Any:
    weights = _softmax(matmul_transposed(query, key), mask, bias, query.shape[-1])
    attended = matmul(weights, value)
    return attended, (query, key, value, bias, weights, attended)


def _attend_backward(saved: Any, gradient: jax.Array) -> Any:
    """Autodiff would keep the weights in float32, and read them once more for the softmax's sum."""
    query, key, value, bias, weights, attended = saved
    outer = functools.partial(
        summed_outer_products, bfloat16=key.dtype == jnp.bfloat16, result=key.dtype, batch_axes=2
    )
    mean = jnp.sum(attended.astype(float) * gradient, axis=-1, keepdims=True)
    by_scores = weights * (matmul_transposed(gradient, value) - mean)
    by_bias = jax.tree.map(lambda x: by_scores.reshape(x.shape).astype(x.dtype), bias)
    by_product = (by_scores * query.shape[-1] ** -0.5).astype(query.dtype)
    return (
        matmul(by_product, key),
        outer(by_product, query),
        outer(weights, gradient),
        None,
        by_bias,
    )


_attend = jax.custom_vjp(lambda *arrays: _attend_forward(*arrays)[0])
_attend.defvjp(_attend_forward, _attend_backward)


def split_heads(x_BxLxD: jax.Array, heads: int) -> jax.Array:
    return x_BxLxD.reshape(*x_BxLxD.shape[:2], heads, -1).swapaxes(1, 2)


def within_window(mask_BxLxK: jax.Array, window: int) -> jax.Array:
    """Keeps the last keys that a query sees. They are counted, as beams leave gaps in a cache."""
    if not 0 < window < mask_BxLxK.shape[-1]:
        return mask_BxLxK
    return mask_BxLxK & (jax.lax.cumsum(mask_BxLxK.astype(int), axis=2, reverse=True) <= window)


def rotary_speeds(c: TransformerConfig) -> jax.Array:
    """The angle by which each pair of features turns from one position to the next."""
    half = c.key_width // 2
    speeds = c.rotary_base ** (-jnp.arange(half) / half)
    if c.rotary_scaling == 1:
        return speeds
    # Llama 3 slows a pair that made under one turn in its trained length, and none that made four.
    turns = speeds * c.rotary_trained_length / (2 * jnp.pi)
    kept = jnp.clip((turns - 1) / 3, 0, 1)
    return speeds * (kept + (1 - kept) / c.rotary_scaling)


def rotate(x_BxHxLxE: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
    """Rotary positions (Su et al. 2021). As in Llama, feature i is paired with i + E/2."""
    halves = x_BxHxLxE.reshape(*x_BxHxLxE.shape[:-1], 2, -1)
    turned = halves * cos + jnp.flip(halves, axis=-2) * sin
    return turned.reshape(x_BxHxLxE.shape).astype(x_BxHxLxE.dtype)


def empty_cache(config: TransformerConfig, rows: int, length: int) -> list[LayerCache]:
    zeros = jnp.zeros(
        (rows, config.key_heads, length, config.key_width), activation_type(config.bfloat16)
    )
    return [(zeros, zeros)] * config.layers


def written(cache: LayerCache, new: LayerCache, index: jax.Array | int) -> LayerCache:
    def write(old: jax.Array, new: jax.Array) -> jax.Array:
        update = functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=-2)
        return (jax.vmap(update) if jnp.ndim(index) else update)(old, new, index)

    packed = tuple(quantization.quantize(x, quantization.precision_of(cache[0])) for x in new)
    return jax.tree.map(write, cache, packed)
