"""The critic of An and Liu 2019: a DenseNet (Gong et al. 2018) over two sentences' states.

Shapes: B batch, T time, H hidden, C channels, N classes.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.nn.precision import matmul

_LEAK = 0.2


class InteractionMap(nn.Module):
    """An and Liu, Eq. 9, followed by the DenseNet's first 1x1 convolution.

    The convolution is linear, so the two plain parts pass through it before they are broadcast,
    and the map with 4H channels is never built.
    """

    channels: int

    @nn.compact
    def __call__(self, source_BxTxH: jax.Array, candidate_BxTxH: jax.Array) -> jax.Array:
        shape = (4 * source_BxTxH.shape[-1], self.channels)
        kernels = jnp.split(self.param("kernel", nn.initializers.lecun_normal(), shape), 4)
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        rows, columns = source_BxTxH[:, :, None], candidate_BxTxH[:, None]
        parts = rows, columns, jnp.abs(rows - columns), rows * columns
        return sum(
            (matmul(part, kernel) for part, kernel in zip(parts, kernels, strict=True)), bias
        )


class Conv3x3(nn.Module):
    """`nn.Conv` as one product for all nine taps: faster with many inputs and few outputs."""

    features: int

    @nn.compact
    def __call__(self, x_BxTxTxC: jax.Array) -> jax.Array:
        *_, size, channels = x_BxTxTxC.shape
        shape = (3, 3, channels, self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        all_taps = matmul(x_BxTxTxC, jnp.moveaxis(kernel, 2, 0).reshape(channels, -1))
        taps = jnp.split(jnp.pad(all_taps, [(0, 0), (1, 1), (1, 1), (0, 0)]), 9, axis=-1)
        return sum((t[:, i // 3 :, i % 3 :][:, :size, :size] for i, t in enumerate(taps)), bias)


class Critic(nn.Module):
    classes: int
    first_scale: float
    blocks: int
    block_layers: int
    growth: int
    mlp_width: int
    remat: bool = False  # Keep only each block's input for the backward pass.

    @nn.compact
    def __call__(self, source_BxTxH: jax.Array, candidate_BxTxH: jax.Array) -> jax.Array:
        """Computes f(h | h_x) for each class. States after a sentence's end must be zero."""
        channels = max(int(4 * source_BxTxH.shape[-1] * self.first_scale), 1)
        interaction = nn.remat(InteractionMap) if self.remat else InteractionMap
        dense_block = nn.remat(_dense_block, static_argnums=(2,)) if self.remat else _dense_block
        x = interaction(channels, name="interaction")(source_BxTxH, candidate_BxTxH)
        for block in range(self.blocks):
            x = dense_block(self, x, block)
        x = nn.leaky_relu(nn.Dense(self.mlp_width, name="mlp")(x.reshape(len(x), -1)), _LEAK)
        return nn.Dense(self.classes, name="scores")(x)


def _dense_block(critic: Critic, x: jax.Array, block: int) -> jax.Array:
    for layer in range(critic.block_layers):
        conv = Conv3x3 if x.shape[-1] > 9 * critic.growth else partial(nn.Conv, kernel_size=(3, 3))
        grown = conv(critic.growth, name=f"block_{block}_{layer}")(x)
        x = jnp.concatenate([x, nn.leaky_relu(grown, _LEAK)], axis=-1)
    return max_pool(nn.Dense(x.shape[-1] // 2, name=f"transition_{block}")(x))


def max_pool(x_BxTxTxC: jax.Array) -> jax.Array:
    """Pools 2x2, dropping an odd last row. Reshaping gives a cheap second derivative."""
    rows, size, _, channels = x_BxTxTxC.shape
    half = size // 2
    windows = x_BxTxTxC[:, : 2 * half, : 2 * half].reshape(rows, half, 2, half, 2, channels)
    return windows.max(axis=(2, 4))
