"""Layers as one stack, for a step that scans over them, and apart again, as they are stored.

`stack` turns the `block_0` to `block_N` of any tree into one `blocks`, with a leading axis.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec

from pg_jax.parallel.sharding import STACKED, is_stacked


def stack(tree: Any, join: Callable[[list[Any]], Any] = jnp.stack) -> Any:
    def stacked(node: dict[str, Any]) -> dict[str, Any]:
        names = [f"block_{i}" for i in range(sum(name.startswith("block_") for name in node))]
        layers = jax.tree.map(lambda *arrays: join(list(arrays)), *(node[name] for name in names))
        return {name: x for name, x in node.items() if name not in names} | {STACKED: layers}

    return _at_each_dict_with("block_0", stacked, tree)


def unstack(tree: Any, split: Callable[[Any], list[Any]] = list) -> Any:
    layers = max(
        (len(x) for path, x in jax.tree.leaves_with_path(tree) if is_stacked(path)), default=0
    )

    def apart(node: dict[str, Any]) -> dict[str, Any]:
        arrays, structure = jax.tree.flatten(node[STACKED])
        parts = list(map(split, arrays))
        blocks = {
            f"block_{i}": jax.tree.unflatten(structure, [p[i] for p in parts])
            for i in range(layers)
        }
        return {name: x for name, x in node.items() if name != STACKED} | blocks

    return _at_each_dict_with(STACKED, apart, tree)


def stack_in_place(tree: Any) -> Any:
    """Frees each array once it is copied, so that the devices never hold the tree twice."""

    def join(arrays: list[jax.Array]) -> jax.Array:
        mesh, spec = arrays[0].sharding.mesh, arrays[0].sharding.spec  # type: ignore[attr-defined]
        placement = NamedSharding(mesh, PartitionSpec(None, *spec))
        whole = jax.jit(jnp.stack, out_shardings=placement)(arrays)
        for array in arrays:
            array.delete()
        return whole

    return stack(tree, join)


def unstack_in_place(tree: Any) -> Any:
    """The inverse of `stack_in_place`."""

    def split(whole: jax.Array) -> list[jax.Array]:
        mesh, spec = whole.sharding.mesh, whole.sharding.spec  # type: ignore[attr-defined]
        placement = NamedSharding(mesh, PartitionSpec(*spec[1:]))
        arrays = jax.jit(jnp.unstack, out_shardings=placement)(whole)
        whole.delete()
        return arrays

    return unstack(tree, split)


def _at_each_dict_with(key: str, change: Callable[[Any], Any], tree: Any) -> Any:
    def has_key(node: Any) -> bool:
        return isinstance(node, dict) and key in node

    return jax.tree.map(lambda node: change(node) if has_key(node) else node, tree, is_leaf=has_key)
