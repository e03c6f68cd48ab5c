"""The critic of An and Liu 2019: a DenseNet (Gong et al. 2018) over two sentences' states.

Shapes: B batch, T time, H hidden, C channels, N classes.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.nn.linear import FAN_IN_INIT, dense
from pg_jax.nn.precision import aligned, matmul
from pg_jax.parallel import in_step

_LEAK = 0.2


class InteractionMap(nn.Module):
    """An and Liu, Eq. 9, followed by the DenseNet's first 1x1 convolution.

    The convolution is linear, so the two plain parts pass through it before they are broadcast,
    and the map with 4H channels is never built.
    """

    channels: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, source_BxTxH: jax.Array, candidate_BxTxH: jax.Array) -> jax.Array:
        shape = (4 * source_BxTxH.shape[-1], self.channels)
        kernels = jnp.split(self.param("kernel", FAN_IN_INIT, shape), 4)
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        rows, columns = source_BxTxH[:, :, None], candidate_BxTxH[:, None]
        parts = rows, columns, jnp.abs(rows - columns), rows * columns
        products = map(convolve_1x1, [part.astype(self.dtype) for part in parts], kernels)
        return sum((x.astype(jnp.float32) for x in products), bias).astype(self.dtype)


class Filter(nn.Module):
    """The kernel and the bias of a convolution."""

    @nn.compact
    def __call__(self, *shape: int) -> tuple[jax.Array, jax.Array]:
        kernel = self.param("kernel", FAN_IN_INIT, shape)
        return kernel, self.param("bias", nn.initializers.zeros, shape[-1:])


class Critic(nn.Module):
    classes: int
    first_scale: float
    blocks: int
    block_layers: int
    growth: int
    mlp_width: int
    remat: bool = False  # Keep only each block's input for the backward pass.
    dtype: Any = jnp.float32  # Of the maps. The states, their gradient and the scores are float32.

    @nn.compact
    def __call__(self, source_BxTxH: jax.Array, candidate_BxTxH: jax.Array) -> jax.Array:
        """Computes f(h | h_x) for each class. States after a sentence's end must be zero."""
        channels = max(int(4 * source_BxTxH.shape[-1] * self.first_scale), 1)
        interaction = nn.remat(InteractionMap) if self.remat else InteractionMap
        block_and_pool = nn.remat(_block, static_argnums=(2,)) if self.remat else _block
        x = interaction(channels, self.dtype, name="interaction")(source_BxTxH, candidate_BxTxH)
        for block in range(self.blocks):
            x = block_and_pool(self, x, block)
        x = nn.leaky_relu(dense(self.mlp_width, name="mlp")(x.reshape(len(x), -1)), _LEAK)
        return dense(self.classes, name="scores")(x)


def _block(critic: Critic, x: jax.Array, block: int) -> jax.Array:
    channels, growth = x.shape[-1], critic.growth
    filters = [
        Filter(name=f"block_{block}_{layer}")(3, 3, channels + layer * growth, growth)
        for layer in range(critic.block_layers)
    ]
    # Otherwise the devices would sum the filters' gradients in bfloat16.
    x = in_step.on_own_rows(dense_block, filters, x)
    kernel, bias = Filter(name=f"transition_{block}")(x.shape[-1], x.shape[-1] // 2)
    return max_pool((convolve_1x1(x, kernel) + bias).astype(x.dtype))


def dense_block(filters: Sequence[tuple[jax.Array, jax.Array]], x_BxTxTxC: jax.Array) -> jax.Array:
    """Each layer convolves the input and all earlier layers' outputs, and adds its own to them.

    A convolution is a sum over its channels. So each map is read once, for all later layers.
    """
    maps, start = [x_BxTxTxC], 0
    sums = [bias for _, bias in filters]
    for layer in range(len(filters)):
        end = start + maps[-1].shape[-1]
        later = jnp.concatenate([kernel[:, :, start:end] for kernel, _ in filters[layer:]], axis=-1)
        shares = jnp.split(convolve_3x3(maps[-1], later), len(sums), axis=-1)
        finished, *sums = (total + share for total, share in zip(sums, shares, strict=True))
        maps.append(nn.leaky_relu(finished, _LEAK).astype(x_BxTxTxC.dtype))
        start = end
    return jnp.concatenate(maps, axis=-1)


def convolve_1x1(x_BxTxTxC: jax.Array, kernel: jax.Array) -> jax.Array:
    return matmul(aligned(x_BxTxTxC, 3), aligned(kernel, 0, 1))[..., : kernel.shape[-1]]


def convolve_3x3(x_BxTxTxC: jax.Array, kernel: jax.Array) -> jax.Array:
    operands = aligned(x_BxTxTxC, 3), aligned(kernel.astype(x_BxTxTxC.dtype), 2, 3)
    axes = "NHWC", "HWIO", "NHWC"
    y = jax.lax.conv_general_dilated(*operands, (1, 1), "SAME", dimension_numbers=axes)
    return y[..., : kernel.shape[-1]]


def max_pool(x_BxTxTxC: jax.Array) -> jax.Array:
    """Pools 2x2, dropping an odd last row. Reshaping gives a cheap second derivative."""
    rows, size, _, channels = x_BxTxTxC.shape
    half = size // 2
    windows = x_BxTxTxC[:, : 2 * half, : 2 * half].reshape(rows, half, 2, half, 2, channels)
    return windows.max(axis=(2, 4))
