"""DeBERTa (He et al. 2021) as its third version has it, with its head for classifying.

It comes in parts, so that one compiled layer serves for all. Modules have the names of the
published weights.

Shapes: B batch, L tokens, Q tokens that ask, D width, H heads, K a head's width, C classes,
P buckets of distance, R distances within L tokens.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.judge.bert import Dense


class Sizes(NamedTuple):
    heads: int
    inner_width: int
    norm_epsilon: float
    buckets: int  # In each direction.
    farthest: int  # The distance that the last bucket ends at.


class Distances(NamedTuple):
    """A layer's queries and keys for each bucket. They depend on no text, so are made once."""

    queries_PxD: jax.Array
    keys_PxD: jax.Array


def bucket(distances: np.ndarray, sizes: Sizes) -> np.ndarray:
    """Near distances have a bucket each. Beyond them, buckets widen geometrically."""
    near = sizes.buckets // 2
    growth = np.log(np.maximum(abs(distances), near) / near) / np.log((sizes.farthest - 1) / near)
    steps = np.minimum(abs(distances), near) + np.ceil(growth * (near - 1)).astype(int)
    return np.clip(sizes.buckets + np.sign(distances) * steps, 0, 2 * sizes.buckets - 1)


class Norm(nn.Module):
    """For the embeddings of words, and for those of distances."""

    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.LayerNorm(self.epsilon, name="LayerNorm")(x.astype(float))


class Layer(nn.Module):
    sizes: Sizes
    first_token_only: bool = False  # The head reads no other.

    @nn.compact
    def __call__(self, read_BxLxD: jax.Array, length_B: jax.Array, table: Distances) -> jax.Array:
        x_BxQxD = read_BxLxD[:, :1] if self.first_token_only else read_BxLxD

        def dense(name: str, x: jax.Array, features: int = x_BxQxD.shape[-1]) -> jax.Array:
            return Dense(features, name=name)(x)

        def norm(name: str, x: jax.Array) -> jax.Array:
            return nn.LayerNorm(self.sizes.norm_epsilon, name=f"{name}.LayerNorm")(x)

        query, key, value = (
            dense(f"attention.self.{part}_proj", x)
            for part, x in {"query": x_BxQxD, "key": read_BxLxD, "value": read_BxLxD}.items()
        )
        attended_BxQxD = _disentangled_attention(query, key, value, length_B, table, self.sizes)
        x_BxQxD += dense("attention.output.dense", attended_BxQxD)
        x_BxQxD = norm("attention.output", x_BxQxD)
        inner = dense("intermediate.dense", x_BxQxD, self.sizes.inner_width)
        return norm("output", x_BxQxD + dense("output.dense", nn.gelu(inner, approximate=False)))


class Head(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, x_BxQxD: jax.Array) -> jax.Array:
        pooled_BxD = Dense(x_BxQxD.shape[-1], name="pooler.dense")(x_BxQxD[:, 0])
        return Dense(self.classes, name="classifier")(nn.gelu(pooled_BxD, approximate=False))


def _disentangled_attention(
    query_BxQxD: jax.Array,
    key_BxLxD: jax.Array,
    value_BxLxD: jax.Array,
    length_B: jax.Array,
    table: Distances,
    sizes: Sizes,
) -> jax.Array:
    """Equation 4: a score is word to word, plus word to distance, plus distance to word."""

    def by_head(x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:-1], sizes.heads, -1).swapaxes(-2, -3)

    asking_Qx1, read_L = np.arange(query_BxQxD.shape[1])[:, None], np.arange(key_BxLxD.shape[1])
    needed_R, among_needed = np.unique(bucket(asking_Qx1 - read_L, sizes), return_inverse=True)
    place_QxL = among_needed.reshape(len(asking_Qx1), -1)
    queries_HxRxK, keys_HxRxK = (by_head(rows_PxD[needed_R]) for rows_PxD in table)
    query, key, value = map(by_head, (query_BxQxD, key_BxLxD, value_BxLxD))
    scores_BxHxQxL = (
        jnp.einsum("bhqk,bhlk->bhql", query, key)
        + jnp.einsum("bhqk,hrk->bhqr", query, keys_HxRxK)[..., asking_Qx1, place_QxL]
        + jnp.einsum("bhlk,hrk->bhlr", key, queries_HxRxK)[..., read_L, place_QxL]
    ) / np.sqrt(3 * query.shape[-1])
    real = (read_L < length_B[:, None])[:, None, None]
    weights_BxHxQxL = jax.nn.softmax(jnp.where(real, scores_BxHxQxL, -1e30))
    return (weights_BxHxQxL @ value).swapaxes(1, 2).reshape(query_BxQxD.shape)
