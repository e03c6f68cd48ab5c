"""Runs a stack of layers as one loop, so that compiling takes little longer for a deep model."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from pg_jax.parallel import in_step, sharding

# On a GPU, a model of up to this many layers is unrolled, as a loop must copy what it keeps for the
# gradient into stacks and out again. A CPU gains little. docs/performance.md has the figures.
_MOST_UNROLLED = {"gpu": 12}
_KEPT = "kept"


def scan_layers(
    layer: Callable[[jax.Array, Any, Any], jax.Array],
    x: jax.Array,
    weights: Any,
    extras: Any,
    remat: bool,
) -> jax.Array:
    """Passes `x` through `layer(x, its weights, its extras)`, for each layer of the stacks.

    One layer's weights are gathered at a time, in the type of `x`, and again for the gradient. The
    loop keeps each layer's input and what the layer marks as `kept`. With `remat` it keeps only
    the input.
    """
    dtype, count = x.dtype, len(jax.tree.leaves(weights)[0])

    def step(x: jax.Array, own: Any) -> tuple[jax.Array, None]:
        index, own_weights, own_extras = own
        own_weights = jax.tree.map(functools.partial(_of_layer, index), weights, own_weights)
        if dtype == jnp.bfloat16:
            own_weights = jax.tree.map(lambda w: w.astype(dtype) if w.ndim > 1 else w, own_weights)
        y = layer(in_step.constrain_rows(x.astype(dtype)), in_step.gather(own_weights), own_extras)
        return in_step.constrain_rows(y).astype(x.dtype), None

    stacks, mesh = (jnp.arange(count), weights, extras), jax.sharding.get_abstract_mesh()
    if count <= _MOST_UNROLLED.get(in_step.platform(), 0) and not (
        remat or sharding.splits_weights(mesh)
    ):
        return jax.lax.scan(step, x, stacks, unroll=True)[0]
    policy = None if remat else jax.checkpoint_policies.save_only_these_names(_KEPT)
    step = jax.checkpoint(step, prevent_cse=False, policy=policy)
    return jax.lax.scan(step, x.astype(float) if _is_bfloat16_on_a_cpu(x) else x, stacks)[0].astype(
        dtype
    )


@jax.custom_jvp
def kept(x: jax.Array) -> jax.Array:
    """Marks an array that costs more to compute again for the gradient than to store."""
    return in_step.constrain_rows(x)


@kept.defjvp
def _kept_with_its_tangent(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    x, tangent = in_step.constrain_rows((*primals, *tangents))
    if not _is_bfloat16_on_a_cpu(x):
        return checkpoint_name(x, _KEPT), tangent
    return checkpoint_name(x.view(jnp.uint16), _KEPT).view(x.dtype), tangent


def _of_layer(index: jax.Array, stack: jax.Array, as_scanned: jax.Array) -> jax.Array:
    """The barrier keeps a CPU from widening a whole frozen stack before the loop."""
    if not _is_bfloat16_on_a_cpu(stack):
        return as_scanned
    stack, index = jax.lax.optimization_barrier((stack, index))
    return stack[index]


def _is_bfloat16_on_a_cpu(x: jax.Array) -> bool:
    """To read or write a part of an array in bfloat16, a CPU takes all of it to float32."""
    return x.dtype == jnp.bfloat16 and in_step.platform() == "cpu"
