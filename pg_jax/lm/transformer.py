"""A decoder-only Transformer, whose `Traits` make it GPT-2, Llama, Mistral, Qwen or Gemma.

Shapes: B batch, L new tokens, K tokens attended to, D width, H heads, G key-value heads,
E head width, V vocabulary.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.lm import attention
from pg_jax.lm.attention import Context, LayerCache
from pg_jax.lm.running import through_blocks
from pg_jax.lm.transformer_config import TransformerConfig
from pg_jax.nn import quantization
from pg_jax.nn.dropout import dropout
from pg_jax.nn.linear import INIT, Linear
from pg_jax.nn.precision import activation_type
from pg_jax.parallel import in_step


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
        self.block = [Block(c) for _ in range(c.layers)]
        self.final_norm = norm(c)

    def __call__(
        self,
        tokens_BxL: jax.Array,
        positions_BxL: jax.Array,
        writing_BxL: jax.Array,
        mask_BxLxK: jax.Array,
        train: bool = False,
    ) -> jax.Array:
        """The states h of Guo et al., Eq. 2.

        Decoding runs these three parts one by one. So a subclass changes a part, and not this.
        """
        x_BxLxD, contexts = self.embed(tokens_BxL, positions_BxL, writing_BxL, mask_BxLxK)
        x_BxLxD = _dropped(self, x_BxLxD, self.config.dropout * train)
        return self.final_norm(through_blocks(self, x_BxLxD, contexts, train))

    def embed(
        self,
        tokens_BxL: jax.Array,
        positions_BxL: jax.Array,
        writing_BxL: jax.Array,
        mask_BxLxK: jax.Array,
    ) -> tuple[jax.Array, list[Context]]:
        """`writing_BxL` is the target's language where the next token is the target's, else -1."""
        c = self.config
        x_BxLxD = quantization.look_up(self.token_embedding, tokens_BxL)
        if c.traits.scaled_embedding:
            x_BxLxD *= c.width**0.5
        if not c.traits.rotary:
            x_BxLxD += in_step.look_up(self.position_embedding, positions_BxL)
        if c.language_at_input:
            x_BxLxD += jax.nn.one_hot(writing_BxL, c.languages) @ self.target_embedding
        contexts = [self.context(kind, positions_BxL, mask_BxLxK) for kind in c.layer_kinds]
        return x_BxLxD.astype(activation_type(c.bfloat16)), contexts

    def context(
        self, kind: TransformerConfig, positions_BxL: jax.Array, mask_BxLxK: jax.Array
    ) -> Context:
        """What the layers of one kind know of positions. A subclass can change it."""
        return Context.of(kind, positions_BxL, mask_BxLxK)

    def readout(self, states: jax.Array, language: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Guo et al., Eq. 5: [h, a] and W_o, whose product is the logits.

        `language` is that of the token to predict.
        """
        if not self.config.language_width:
            return states, self.output_embedding
        a = jax.nn.one_hot(language, self.config.languages) @ self.language_embedding
        return (
            jnp.concatenate([states, a.astype(states.dtype)], axis=-1),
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
        context: Context,
        cache: LayerCache | None = None,
        train: bool = False,
    ) -> tuple[jax.Array, LayerCache]:
        c = self.config

        def added(name: str, y_BxLxD: jax.Array) -> jax.Array:
            y_BxLxD = norm(c, name)(y_BxLxD) if c.traits.output_norms else y_BxLxD
            return _dropped(self, y_BxLxD, c.dropout * train)

        attend = Attention(c, name="attention")
        attended_BxLxD, cache = attend(norm(c, "attention_norm")(x_BxLxD), context, cache)
        x_BxLxD += added("attention_output_norm", attended_BxLxD)
        x_BxLxD += added("mlp_output_norm", Mlp(c, name="mlp")(norm(c, "mlp_norm")(x_BxLxD)))
        return x_BxLxD, cache


class Attention(nn.Module):
    config: TransformerConfig

    @nn.compact
    def __call__(
        self, x_BxLxD: jax.Array, context: Context, cache: LayerCache | None
    ) -> tuple[jax.Array, LayerCache]:
        c = self.config

        def project(name: str, heads: int) -> jax.Array:
            return attention.split_heads(linear(c, heads * c.key_width, name=name)(x_BxLxD), heads)

        query = project("query", c.heads)
        key, value = project("key", c.key_heads), project("value", c.key_heads)
        if c.traits.query_key_norm:
            query, key = norm(c, "query_norm")(query), norm(c, "key_norm")(key)
        if context.rotation:
            query, key = (attention.rotate(x, *context.rotation) for x in (query, key))
        if c.attention_scale:  # Attention itself divides by the root of the head's width.
            query *= c.attention_scale * c.key_width**0.5
        if cache is not None:
            key, value = attention.written(cache, (key, value), context.cache_index)
        attend = attention.attend_fused if c.fused_attention else attention.attend
        attended_BxLxD = attend(query, key, value, context).astype(x_BxLxD.dtype)
        return linear(c, c.width, name="output")(attended_BxLxD), (key, value)


class Mlp(nn.Module):
    config: TransformerConfig

    @nn.compact
    def __call__(self, x_BxLxD: jax.Array) -> jax.Array:
        c = self.config
        names = ("up", "gate") if c.traits.gated else ("up",)
        inner = [linear(c, c.inner_width, name=name)(x_BxLxD) for name in names]

        @jax.checkpoint  # Its parts are cheaper to compute again for the gradient than to store.
        def activated(up: jax.Array, gate: jax.Array | None = None) -> jax.Array:
            activation = nn.gelu if c.traits.gelu else nn.silu
            if gate is None:
                return activation(up)
            return (up * activation(gate.astype(float))).astype(up.dtype)

        return linear(c, c.width, name="down")(activated(*inner))


def _dropped(module: nn.Module, x: jax.Array, rate: float) -> jax.Array:
    return dropout(x, rate, module.make_rng("dropout")) if rate else x


def norm(config: TransformerConfig, name: str | None = None) -> nn.Module:
    """Its sums are in float32, whatever the type of its result."""
    kind = nn.RMSNorm if config.traits.rms_norm else nn.LayerNorm
    return kind(epsilon=config.norm_epsilon, dtype=activation_type(config.bfloat16), name=name)


def linear(config: TransformerConfig, features: int, name: str) -> Linear:
    traits = config.traits
    return Linear(features, name in traits.biased, config.lora_rank, traits.large_biases, name=name)
