"""DeBERTa (He et al. 2021) as its third version has it, with its head for classifying.

Modules have the names of the published weights.

Shapes: B batch, L tokens, Q tokens that ask, D width, H heads, K a head's width, C classes,
P buckets of distance, R distances within L tokens.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.judge.bert import Embed
from pg_jax.nn.linear import Linear
from pg_jax.nn.precision import activation_type
from pg_jax.nn.scan import scan_layers
from pg_jax.parallel.sharding import STACKED


class Sizes(NamedTuple):
    vocab_size: int
    layers: int
    width: int
    heads: int
    inner_width: int
    norm_epsilon: float
    buckets: int  # In each direction.
    farthest: int  # The distance that the last bucket ends at.
    classes: int
    lora_rank: int = 0


class Distances(NamedTuple):
    """A layer's queries and keys for each bucket. They depend on no text."""

    queries_PxD: jax.Array
    keys_PxD: jax.Array


class Deberta(nn.Module):
    """The whole network, for training. `deberta_weights.py` runs the same parts one at a time."""

    sizes: Sizes
    bfloat16: bool = False
    remat: bool = False

    @nn.compact
    def __call__(self, tokens_BxL: jax.Array, length_B: jax.Array) -> jax.Array:
        s, dtype = self.sizes, activation_type(self.bfloat16)
        words = Embeddings(s, s.vocab_size, "word_embeddings", name="embeddings")
        buckets = Embeddings(s, 2 * s.buckets, "rel_embeddings", name="encoder")
        x_BxLxD = words(tokens_BxL).astype(dtype)
        buckets_PxD = buckets(np.arange(2 * s.buckets)).astype(dtype)

        def layer(x_BxLxD: jax.Array, weights: Any, _: None) -> Any:
            return Layer(s, parent=None).apply({"params": weights}, x_BxLxD, length_B, buckets_PxD)

        if self.is_initializing():
            for index in range(s.layers - 1):
                x_BxLxD = Layer(s, name=f"block_{index}")(x_BxLxD, length_B, buckets_PxD)
        else:
            weights: Any = self.get_variable("params", STACKED)
            x_BxLxD = scan_layers(layer, x_BxLxD, weights, None, self.remat)
        x_Bx1xD = Layer(s, first_token_only=True, name="last")(x_BxLxD, length_B, buckets_PxD)
        return Head(s, name="head")(x_Bx1xD.astype(float))


class Embeddings(nn.Module):
    """Of words, or of distances."""

    sizes: Sizes
    count: int
    table: str

    @nn.compact
    def __call__(self, ids: Any) -> jax.Array:
        rows = Embed(self.count, self.sizes.width, name=self.table)(ids)
        return nn.LayerNorm(self.sizes.norm_epsilon, name="LayerNorm")(rows)


class Layer(nn.Module):
    sizes: Sizes
    first_token_only: bool = False  # The head reads no other.

    @nn.compact
    def __call__(
        self, read_BxLxD: jax.Array, length_B: jax.Array, table: Distances | jax.Array
    ) -> jax.Array:
        """`table` is the buckets' embeddings, or what this layer has already made of them."""
        s, length = self.sizes, read_BxLxD.shape[1]
        x_BxQxD = read_BxLxD[:, :1] if self.first_token_only else read_BxLxD

        def linear(name: str, features: int = s.width) -> Linear:
            return Linear(features, lora_rank=s.lora_rank, name=name)

        def norm(name: str, x: jax.Array) -> jax.Array:
            return nn.LayerNorm(s.norm_epsilon, dtype=x.dtype, name=f"{name}.LayerNorm")(x)

        query, key, value = (linear(f"attention.self.{n}_proj") for n in ("query", "key", "value"))
        bucket_R = _bucket(np.arange(length - 1, -length, -1), s)
        if isinstance(table, Distances):
            table = Distances(*(rows_PxD[bucket_R] for rows_PxD in table))
        else:
            table = Distances(query(table[bucket_R]), key(table[bucket_R]))
        attended_BxQxD = _disentangled_attention(
            query(x_BxQxD), key(read_BxLxD), value(read_BxLxD), length_B, table, s.heads
        )
        x_BxQxD += linear("attention.output.dense")(attended_BxQxD)
        x_BxQxD = norm("attention.output", x_BxQxD)
        inner = linear("intermediate.dense", s.inner_width)(x_BxQxD)
        inner = nn.gelu(inner.astype(float), approximate=False).astype(inner.dtype)
        return norm("output", x_BxQxD + linear("output.dense")(inner))


class Head(nn.Module):
    sizes: Sizes

    @nn.compact
    def __call__(self, x_BxQxD: jax.Array) -> jax.Array:
        s = self.sizes
        pooled_BxD = Linear(s.width, lora_rank=s.lora_rank, name="pooler.dense")(x_BxQxD[:, 0])
        classifier = Linear(s.classes, lora_rank=s.lora_rank, name="classifier")
        return classifier(nn.gelu(pooled_BxD, approximate=False))


def _bucket(distances: np.ndarray, sizes: Sizes) -> np.ndarray:
    """Near distances have a bucket each. Beyond them, buckets widen geometrically."""
    near = sizes.buckets // 2
    growth = np.log(np.maximum(abs(distances), near) / near) / np.log((sizes.farthest - 1) / near)
    steps = np.minimum(abs(distances), near) + np.ceil(growth * (near - 1)).astype(int)
    return np.clip(sizes.buckets + np.sign(distances) * steps, 0, 2 * sizes.buckets - 1)


def _disentangled_attention(
    query_BxQxD: jax.Array,
    key_BxLxD: jax.Array,
    value_BxLxD: jax.Array,
    length_B: jax.Array,
    table: Distances,
    heads: int,
) -> jax.Array:
    """Equation 4: a score is word to word, plus word to distance, plus distance to word.

    `table` has a row for each distance from a key to a query, from L - 1 down to 1 - L.
    """

    def by_head(x: jax.Array) -> jax.Array:
        return x.astype(float).reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)

    query, key, value = map(by_head, (query_BxQxD, key_BxLxD, value_BxLxD))
    queries_HxRxK, keys_HxRxK = map(by_head, table)
    word_to_distance = _by_place(jnp.einsum("bhqk,hrk->bhqr", query, keys_HxRxK))
    distance_to_word = _by_place(jnp.einsum("bhlk,hrk->bhlr", key, queries_HxRxK[:, ::-1]))
    scores_BxHxQxL = (
        query @ key.mT + word_to_distance + distance_to_word[..., : query.shape[2]].mT
    ) / np.sqrt(3 * query.shape[-1]).item()
    real = (np.arange(key.shape[2]) < length_B[:, None])[:, None, None]
    weights_BxHxQxL = jax.nn.softmax(jnp.where(real, scores_BxHxQxL, -1e30))
    attended = (weights_BxHxQxL @ value).swapaxes(1, 2).reshape(query_BxQxD.shape)
    return attended.astype(query_BxQxD.dtype)


def _by_place(scores_BxHxQxR: jax.Array) -> jax.Array:
    """Takes `scores[..., q, L - 1 + l - q]` for each q and l, by reshaping, with no gather."""
    *leading, asking, distances = scores_BxHxQxR.shape
    length = (distances + 1) // 2
    flat = jnp.pad(scores_BxHxQxR.reshape(*leading, -1), [(0, 0), (0, 0), (0, length)])
    shifted = flat[..., length - 1 : length - 1 + asking * (distances - 1)]
    return shifted.reshape(*leading, asking, -1)[..., :length]
