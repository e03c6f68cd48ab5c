"""A decoder-only Transformer, whose `Traits` make it GPT-2, Llama, Mistral, Qwen or Gemma.

Shapes: B batch, L new tokens, K tokens attended to, D width, H heads, G key-value heads,
E head width, V vocabulary.
"""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.lm.transformer_config import TransformerConfig
from pg_jax.nn import lora, quantization
from pg_jax.nn.precision import cpu_materialize

# One layer's keys and values, each BxGxKxE, and packed if the weights are.
LayerCache = tuple[Any, Any]

INIT = nn.initializers.normal(0.02)


def empty_cache(config: TransformerConfig, rows: int, length: int) -> list[LayerCache]:
    zeros = jnp.zeros((rows, config.key_heads, length, config.key_width))
    return [(zeros, zeros)] * config.layers


class Transformer(nn.Module):
    config: TransformerConfig

    def setup(self) -> None:
        c = self.config
        self.token_embedding = quantization.weight(
            self, "token_embedding", INIT, (c.vocab_size, c.width)
        )
        self.output_embedding = (
            self.token_embedding
            if c.tied_output
            else quantization.weight(self, "output_embedding", INIT, (c.vocab_size, c.width))
        )
        if not c.traits.rotary:
            self.position_embedding = self.param(
                "position_embedding", INIT, (c.max_length, c.width)
            )
        if c.language_at_input:
            self.target_embedding = self.param("target_embedding", INIT, (c.languages, c.width))
        if c.language_width:
            unit = nn.initializers.normal(1.0)
            self.language_embedding = self.param(
                "language_embedding", unit, (c.languages, c.language_width)
            )
            self.language_output = self.param(
                "language_output", INIT, (c.vocab_size, c.language_width)
            )
        self.dropout = nn.Dropout(c.dropout)
        block = nn.remat(Block, static_argnums=(6,)) if c.remat else Block  # 6 is `train`.
        self.block = [block(c.of_layer(layer)) for layer in range(c.layers)]
        self.final_norm = norm(c)

    def __call__(
        self,
        tokens_BxL: jax.Array,
        positions_BxL: jax.Array,
        writing_BxL: jax.Array,
        mask_BxLxK: jax.Array,
        cache: Sequence[LayerCache] | None = None,
        cache_index: jax.Array | int = 0,
        train: bool = False,
    ) -> tuple[jax.Array, list[LayerCache]]:
        """The states h of Guo et al., Eq. 2, and the cache with these tokens at `cache_index`.

        That is one index, or one for each row. `writing_BxL` is the target's language where the
        next token is the target's, else -1.
        """
        c = self.config
        x_BxLxD = quantization.look_up(self.token_embedding, tokens_BxL)
        if c.traits.scaled_embedding:
            x_BxLxD *= c.width**0.5
        if not c.traits.rotary:
            x_BxLxD += self.position_embedding[positions_BxL]
        if c.language_at_input:
            x_BxLxD += jax.nn.one_hot(writing_BxL, c.languages) @ self.target_embedding
        x_BxLxD = self.dropout(x_BxLxD, deterministic=not train)
        new_cache = []
        for layer, block in enumerate(self.block):
            past = cache[layer] if cache else None
            run: Any = block
            if not (train and (c.dropout or c.remat)) and not self.is_initializing():
                params: Any = self.get_variable("params", f"block_{layer}")
                run = functools.partial(_traced_once, block.config, params)
            x_BxLxD, present = run(x_BxLxD, positions_BxL, mask_BxLxK, past, cache_index, train)
            new_cache.append(present)
        return self.final_norm(x_BxLxD), new_cache

    def readout(self, states: jax.Array, language: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Guo et al., Eq. 5: [h, a] and W_o, whose product is the logits.

        `language` is that of the token to predict.
        """
        if not self.config.language_width:
            return states, self.output_embedding
        return (
            jnp.concatenate([states, self.language_embedding[language]], axis=-1),
            jnp.concatenate([self.output_embedding, self.language_output], axis=-1),
        )

    def logits(self, states: jax.Array, language: jax.Array) -> jax.Array:
        """The product of `readout`, for weights in any precision."""
        logits = quantization.project(states, self.output_embedding)
        if not self.config.language_width:
            return logits
        return logits + (self.language_embedding @ self.language_output.T)[language]


class Block(nn.Module):
    config: TransformerConfig

    @nn.compact
    def __call__(
        self,
        x_BxLxD: jax.Array,
        positions_BxL: jax.Array,
        mask_BxLxK: jax.Array,
        cache: LayerCache | None,
        cache_index: jax.Array | int,
        train: bool,
    ) -> tuple[jax.Array, LayerCache]:
        c = self.config
        dropout = nn.Dropout(c.dropout, deterministic=not train)

        def added(name: str, y_BxLxD: jax.Array) -> jax.Array:
            return dropout(norm(c, name)(y_BxLxD) if c.traits.output_norms else y_BxLxD)

        attended_BxLxD, cache = Attention(c, name="attention")(
            norm(c, "attention_norm")(x_BxLxD), positions_BxL, mask_BxLxK, cache, cache_index
        )
        x_BxLxD += added("attention_output_norm", attended_BxLxD)
        x_BxLxD += added("mlp_output_norm", Mlp(c, name="mlp")(norm(c, "mlp_norm")(x_BxLxD)))
        return x_BxLxD, cache


@functools.partial(jax.jit, static_argnums=(0, 7))
def _traced_once(config: TransformerConfig, params: Any, *arguments: Any) -> Any:
    """A block without dropout. Tracing each of thirty takes longer than decoding a sentence."""
    return Block(config, parent=None).apply({"params": params}, *arguments)


class Attention(nn.Module):
    config: TransformerConfig

    @nn.compact
    def __call__(
        self,
        x_BxLxD: jax.Array,
        positions_BxL: jax.Array,
        mask_BxLxK: jax.Array,
        cache: LayerCache | None,
        cache_index: jax.Array | int,
    ) -> tuple[jax.Array, LayerCache]:
        c = self.config

        def project(name: str, heads: int) -> jax.Array:
            return split_heads(Linear(c, heads * c.key_width, name=name)(x_BxLxD), heads)

        query = project("query", c.heads)
        key, value = project("key", c.key_heads), project("value", c.key_heads)
        if c.traits.query_key_norm:
            query, key = norm(c, "query_norm")(query), norm(c, "key_norm")(key)
        if c.traits.rotary:
            query, key = (rotate(x, positions_BxL, rotary_speeds(c)) for x in (query, key))
        if c.attention_scale:  # Attention itself divides by the root of the head's width.
            query *= c.attention_scale * c.key_width**0.5
        if cache is not None:
            old_keys, old_values = cache
            key, value = (
                written(old_keys, key, cache_index),
                written(old_values, value, cache_index),
            )
        if c.fused_attention:
            attended_BxLxD = attend_fused(query, key, value, c.window, c.bfloat16)
        else:
            attended_BxLxD = attend(query, key, value, within_window(mask_BxLxK, c.window))
        return Linear(c, c.width, name="output")(attended_BxLxD), (key, value)


class Mlp(nn.Module):
    config: TransformerConfig

    @nn.compact
    def __call__(self, x_BxLxD: jax.Array) -> jax.Array:
        c = self.config
        inner = Linear(c, c.inner_width, name="up")(x_BxLxD)
        activation = nn.gelu if c.traits.gelu else nn.silu
        if c.traits.gated:
            inner *= activation(Linear(c, c.inner_width, name="gate")(x_BxLxD))
        else:
            inner = activation(inner)
        return Linear(c, c.width, name="down")(inner)


class Linear(nn.Module):
    config: TransformerConfig
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        # Outputs by inputs: a CPU multiplies a few rows by this layout faster.
        kernel = quantization.weight(self, "kernel", INIT, (self.features, x.shape[-1]))
        y = quantization.project(x, kernel, self.config.bfloat16)
        if self.config.lora_rank:
            y += lora.correction(self, x, self.features, self.config.lora_rank)
        if self.name not in self.config.traits.biased:
            return y
        return y + self.param("bias", nn.initializers.zeros, (self.features,))


def written(cache_BxGxKxE: Any, new_BxGxLxE: jax.Array, index: jax.Array | int) -> Any:
    def write(old: jax.Array, new: jax.Array) -> jax.Array:
        update = functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=-2)
        return (jax.vmap(update) if jnp.ndim(index) else update)(old, new, index)

    packed = quantization.quantize(new_BxGxLxE, quantization.precision_of(cache_BxGxKxE))
    return jax.tree.map(write, cache_BxGxKxE, packed)


def split_heads(x_BxLxD: jax.Array, heads: int) -> jax.Array:
    return x_BxLxD.reshape(*x_BxLxD.shape[:2], heads, -1).swapaxes(1, 2)


def within_window(mask_BxLxK: jax.Array, window: int) -> jax.Array:
    """Keeps the last keys that a query sees. They are counted, as beams leave gaps in a cache."""
    if not 0 < window < mask_BxLxK.shape[-1]:
        return mask_BxLxK
    return mask_BxLxK & (jax.lax.cumsum(mask_BxLxK.astype(int), axis=2, reverse=True) <= window)


def attend(
    query_BxHxLxE: jax.Array, key_BxGxKxE: Any, value: Any, mask_BxLxK: jax.Array
) -> jax.Array:
    rows, _, length, width = query_BxHxLxE.shape
    if isinstance(key_BxGxKxE, quantization.Quantized):
        return attend_quantized(query_BxHxLxE, key_BxGxKxE, value, mask_BxLxK)
    # The R query heads that share a key-value head sit on an axis of their own.
    query = query_BxHxLxE.reshape(rows, key_BxGxKxE.shape[1], -1, length, width)
    scores = jnp.einsum("bgrle,bgke->bgrlk", query, key_BxGxKxE) * width**-0.5
    weights = jax.nn.softmax(jnp.where(mask_BxLxK[:, None, None], scores, -1e30))
    return jnp.einsum("bgrlk,bgke->blgre", weights, value).reshape(rows, length, -1)


def attend_quantized(
    query_BxHxLxE: jax.Array,
    key: quantization.Quantized,
    value: quantization.Quantized,
    mask_BxLxK: jax.Array,
) -> jax.Array:
    """Both products are taken in the cache's own type, so that it is never unpacked."""
    rows, heads, length, width = query_BxHxLxE.shape
    scores = quantization.row_products(
        query_BxHxLxE.reshape(rows, key.values.shape[1], -1, width), key
    )
    scores_BxHxLxK = scores.reshape(rows, heads, length, -1) * width**-0.5
    weights = jax.nn.softmax(jnp.where(mask_BxLxK[:, None], scores_BxHxLxK, -1e30))
    attended = quantization.row_sums(weights.reshape(scores.shape), value)
    return attended.reshape(query_BxHxLxE.shape).swapaxes(1, 2).reshape(rows, length, -1)


def attend_fused(
    query: jax.Array, key: jax.Array, value: jax.Array, window: int, bfloat16: bool
) -> jax.Array:
    """On a GPU, cuDNN's kernel never stores the scores. It takes only bfloat16."""
    arrays = (
        x.swapaxes(1, 2).astype(jnp.bfloat16 if bfloat16 else x.dtype) for x in (query, key, value)
    )
    kernel: Any = "cudnn" if bfloat16 and jax.default_backend() == "gpu" else "xla"
    reach = (window - 1, 0) if 0 < window < query.shape[2] else None
    attended_BxLxHxE = jax.nn.dot_product_attention(
        *arrays, is_causal=True, local_window_size=reach, implementation=kernel
    )
    return attended_BxLxHxE.reshape(*attended_BxLxHxE.shape[:2], -1).astype(query.dtype)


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


def rotate(x_BxHxLxE: jax.Array, positions_BxL: jax.Array, speeds: jax.Array) -> jax.Array:
    """Rotary positions (Su et al. 2021). As in Llama, feature i is paired with i + E/2."""
    first, second = jnp.split(x_BxHxLxE, 2, axis=-1)
    angles = positions_BxL[:, None, :, None] * speeds
    cos, sin = cpu_materialize(jnp.cos(angles)), cpu_materialize(jnp.sin(angles))
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def norm(config: TransformerConfig, name: str | None = None) -> nn.Module:
    kind = nn.RMSNorm if config.traits.rms_norm else nn.LayerNorm
    return kind(epsilon=config.norm_epsilon, name=name)
