"""Runs a Transformer's blocks in turn, so that a deep model compiles as quickly as a shallow one.

Training scans over stacked weights. Decoding calls one compiled block for each layer, because a
scan would copy every layer's weights out of the stack for every token.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.lm.attention import Context, LayerCache
from pg_jax.method import Jit, Params
from pg_jax.nn import quantization
from pg_jax.nn.scan import scan_layers
from pg_jax.parallel.sharding import STACKED


def through_blocks(
    model: Any, x_BxLxD: jax.Array, contexts: Sequence[Context], train: bool
) -> jax.Array:
    """`contexts` has one for each kind of layer."""
    c, block = model.config, type(model.block[0])(model.config, parent=None)
    if model.is_initializing():
        init = jax.jit(block.init)  # It is traced once for all layers.
        for number, key in enumerate(jax.random.split(model.make_rng("params"), c.layers)):
            model.put_variable(
                "params", f"block_{number}", init(key, x_BxLxD, contexts[0])["params"]
            )
        return x_BxLxD
    if not model.has_variable("params", STACKED):
        for number, own in enumerate(model.block):
            x_BxLxD, _ = own(x_BxLxD, contexts[c.kind_of(number)], train=train)
        return x_BxLxD

    def layer(x_BxLxD: jax.Array, weights: Any, extras: Any) -> jax.Array:
        kind, rngs = extras
        context = jax.tree.map(functools.partial(jax.lax.select_n, kind), *contexts)
        return block.apply({"params": weights}, x_BxLxD, context, train=train, rngs=rngs)[0]

    kinds = jnp.array([c.kind_of(layer) for layer in range(c.layers)])
    rngs = {"dropout": jax.random.split(model.make_rng("dropout"), c.layers)} if train else {}
    weights = model.get_variable("params", STACKED)
    return scan_layers(layer, x_BxLxD, weights, (kinds, rngs), c.remat)


class CompiledBlocks:
    def __init__(self, model: Any, jit: Jit):
        self._model, self._block = model, jit(self._one_block, donate_argnames="cache")

    def __call__(
        self,
        params: Params,
        x_BxLxD: jax.Array,
        contexts: Sequence[Context],
        cache: Sequence[LayerCache] | None = None,
    ) -> tuple[jax.Array, list[LayerCache]]:
        """Also gives each layer's keys and values. With a cache, it writes them into that."""
        c, written = self._model.config, []
        shared = {name: own for name, own in params.items() if not name.startswith("block_")}
        for layer, old in enumerate(cache or [None] * c.layers):
            as_the_first = shared | {"block_0": params[f"block_{layer}"]}
            x_BxLxD, new = self._block(as_the_first, x_BxLxD, contexts[c.kind_of(layer)], old)
            written.append(new)
        return x_BxLxD, written

    def _one_block(
        self, params: Params, x_BxLxD: jax.Array, context: Context, cache: LayerCache | None
    ) -> tuple[jax.Array, Any]:
        x_BxLxD, written = self._model.apply(
            {"params": params}, method=lambda model: model.block[0](x_BxLxD, context, cache)
        )
        if cache or self._model.config.traits.large_biases:
            return x_BxLxD, written
        precision = quantization.precision_of(params)
        return x_BxLxD, tuple(quantization.quantize(x, precision) for x in written)
