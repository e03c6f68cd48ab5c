"""Says where arrays live inside a step. Outside one, or on one device, nothing here has an effect.

`training/steps.py` traces each step with its mesh.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from pg_jax.parallel.sharding import AXES, WEIGHTS, is_stacked


def platform() -> str:
    """That of the devices that the step is for, which `plan` does not run on."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device.platform if device else jax.default_backend()


def may_be_split() -> bool:
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.size > 1 and not mesh.manual_axes


def constrain_rows(tree: Any, axis: int = 0) -> Any:
    """Keeps each array split by row. `axis` is the one that counts the rows.

    With split weights, the compiler may otherwise move the whole batch to the weights.
    """
    return _constrain(tree, PartitionSpec(*[None] * axis, AXES))


def gather(tree: Any) -> Any:
    """Gives every device a whole copy of each array.

    Stacked layers stay split, as their scan gathers one at a time.
    """
    return jax.tree.map_with_path(
        lambda path, x: x if is_stacked(path) else _constrain(x, PartitionSpec()), tree
    )


def on_own_rows(function: Callable[..., Any], whole: Any, *rows: Any) -> Any:
    """Each device calls `function(whole, *rows)` with only its own rows."""
    if not may_be_split():
        return function(whole, *rows)
    own = PartitionSpec(AXES)
    specs = PartitionSpec(), *[own] * len(rows)
    return jax.shard_map(function, in_specs=specs, out_specs=own, check_vma=False)(whole, *rows)


def look_up(table: jax.Array, ids: jax.Array) -> jax.Array:
    """`table[ids]`. Left to itself, the compiler may gather the whole batch for its gradient."""
    if may_be_split() and len(ids) % jax.sharding.get_abstract_mesh().size:
        return table[ids]  # Its first axis does not count rows.
    return on_own_rows(operator.getitem, table, ids)


def shared_out(function: Callable[[jax.Array], jax.Array], items: jax.Array) -> jax.Array:
    """The devices along the weight axis each take some whole items of an array."""
    parts = jax.sharding.get_abstract_mesh().shape.get(WEIGHTS, 1)
    if parts == 1:
        return function(items)
    padded = jnp.pad(items, [(0, -len(items) % parts)] + [(0, 0)] * (items.ndim - 1))
    own = PartitionSpec(WEIGHTS)
    return jax.shard_map(function, in_specs=own, out_specs=own)(padded)[: len(items)]


def _constrain(tree: Any, spec: PartitionSpec) -> Any:
    if not may_be_split():
        return tree
    return jax.lax.with_sharding_constraint(tree, spec)
