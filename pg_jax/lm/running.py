"""Runs a Transformer's blocks in turn: as one scanned loop in training, and else with a cache."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.lm.attention import Context, LayerCache
from pg_jax.nn.scan import scan_layers
from pg_jax.parallel.sharding import STACKED


def through_blocks(
    model: Any,
    x_BxLxD: jax.Array,
    contexts: Sequence[Context],
    cache: Sequence[LayerCache] | None,
    cache_index: jax.Array | int,
    train: bool,
) -> tuple[jax.Array, list[LayerCache]]:
    """`contexts` has one for each kind of layer. With stacked weights, no cache is made."""
    if model.has_variable("params", STACKED):
        return _scanned(model, x_BxLxD, contexts, train), []
    new_cache = []
    for layer, block in enumerate(model.block):
        if not model.is_initializing():
            weights = model.get_variable("params", f"block_{layer}")
            block = functools.partial(_traced_once, type(block), model.config, weights)
        context = contexts[model.config.kind_of(layer)]._replace(cache_index=cache_index)
        x_BxLxD, present = block(x_BxLxD, context, cache[layer] if cache else None)
        new_cache.append(present)
    return x_BxLxD, new_cache


def _scanned(model: Any, x_BxLxD: jax.Array, contexts: Sequence[Context], train: bool) -> jax.Array:
    c, block = model.config, type(model.block[0])(model.config, parent=None)

    def layer(x_BxLxD: jax.Array, weights: Any, extras: Any) -> jax.Array:
        kind, rngs = extras
        context = jax.tree.map(functools.partial(jax.lax.select_n, kind), *contexts)
        return block.apply({"params": weights}, x_BxLxD, context, train=train, rngs=rngs)[0]

    kinds = jnp.array([c.kind_of(layer) for layer in range(c.layers)])
    rngs = {"dropout": jax.random.split(model.make_rng("dropout"), c.layers)} if train else {}
    weights = model.get_variable("params", STACKED)
    return scan_layers(layer, x_BxLxD, weights, (kinds, rngs), c.remat)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _traced_once(kind: Any, config: Any, params: Any, *arguments: Any) -> Any:
    """A block without dropout. Tracing each of thirty takes longer than decoding a sentence."""
    return kind(config, parent=None).apply({"params": params}, *arguments)
