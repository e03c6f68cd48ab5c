"""BERT (Devlin et al. 2019), and RoBERTa (Liu et al. 2019) with its head for classifying.

Shapes: B batch, L tokens, D width, C classes.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.nn import quantization
from pg_jax.nn.linear import INIT, Linear


class Embed(nn.Module):
    count: int
    width: int

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        return quantization.look_up(
            quantization.weight(self, "weight", INIT, (self.count, self.width)), ids
        )


class Bert(nn.Module):
    vocab_size: int
    positions: int
    first_position: int
    token_types: int
    layers: int
    width: int
    heads: int
    inner_width: int
    norm_epsilon: float
    classes: int  # 0 leaves the head out.

    @nn.compact
    def __call__(self, tokens_BxL: jax.Array, length_B: jax.Array) -> jax.Array:
        """The logits, BxC; or with no head, the states."""
        places_L = jnp.arange(tokens_BxL.shape[1])
        mask = (places_L < length_B[:, None])[:, None, None]

        def dense(name: str, x: jax.Array, features: int = self.width) -> jax.Array:
            return Linear(features, name=name)(x)

        def norm(name: str, x: jax.Array) -> jax.Array:
            return nn.LayerNorm(self.norm_epsilon, name=f"{name}.LayerNorm")(x)

        def embed(name: str, ids: jax.Array, count: int) -> jax.Array:
            return Embed(count, self.width, name=f"embeddings.{name}_embeddings")(ids)

        # Modules have the names of the published weights.
        x_BxLxD = embed("word", tokens_BxL, self.vocab_size)
        x_BxLxD += embed("token_type", 0 * places_L, self.token_types)
        x_BxLxD += embed("position", places_L + self.first_position, self.positions)
        x_BxLxD = norm("embeddings", x_BxLxD)
        for index in range(self.layers):
            layer, read_BxLxD = f"encoder.layer.{index}", x_BxLxD
            if self.classes and index == self.layers - 1:  # The head reads the first token alone.
                x_BxLxD = x_BxLxD[:, :1]
            query, key, value = (
                dense(f"{layer}.attention.self.{part}", x).reshape(*x.shape[:2], self.heads, -1)
                for part, x in {"query": x_BxLxD, "key": read_BxLxD, "value": read_BxLxD}.items()
            )
            attended = nn.dot_product_attention(query, key, value, mask=mask)
            x_BxLxD += dense(f"{layer}.attention.output.dense", attended.reshape(x_BxLxD.shape))
            x_BxLxD = norm(f"{layer}.attention.output", x_BxLxD)
            inner = dense(f"{layer}.intermediate.dense", x_BxLxD, self.inner_width)
            x_BxLxD += dense(f"{layer}.output.dense", nn.gelu(inner, approximate=False))
            x_BxLxD = norm(f"{layer}.output", x_BxLxD)
        if not self.classes:
            return x_BxLxD
        pooled_BxD = jnp.tanh(dense("classifier.dense", x_BxLxD[:, 0]))
        return dense("classifier.out_proj", pooled_BxD, self.classes)
