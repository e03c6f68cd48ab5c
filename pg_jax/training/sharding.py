"""Where arrays live: batches are split by row, and state is replicated or split."""

import math
from typing import Any

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from pg_jax.config import Config
from pg_jax.errors import UserError

_AXIS = "data"
_SMALLEST_TO_SPLIT = 4096  # Gathering a smaller array costs more than holding it whole.


def make_mesh(train: Config) -> Mesh:
    devices = jax.device_count()
    parts = devices * train.accumulate
    if train.row_multiple % parts:
        raise UserError(
            f"Batches come in multiples of {train.row_multiple} rows, which do not divide among "
            f"{devices} devices times config.train.accumulate={train.accumulate}. "
            f"Set config.train.row_multiple={math.ceil(train.row_multiple / parts) * parts}."
        )
    return _mesh(jax.devices())


def local_mesh() -> Mesh:
    return _mesh(jax.local_devices())


def by_row(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(_AXIS))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def state_shardings(shapes: Any, mesh: Mesh, strategy: str) -> Any:
    """When fully sharded, each large array is split on its largest axis that divides evenly."""

    def place(array: jax.ShapeDtypeStruct) -> NamedSharding:
        axes = [axis for axis, size in enumerate(array.shape) if size % mesh.size == 0]
        if strategy == "data_parallel" or array.size < _SMALLEST_TO_SPLIT or not axes:
            return replicated(mesh)
        largest = max(axes, key=array.shape.__getitem__)
        return NamedSharding(mesh, PartitionSpec(*[None] * largest, _AXIS))

    return jax.tree.map(place, shapes)


def _mesh(devices: list[Any]) -> Mesh:
    return jax.make_mesh((len(devices),), (_AXIS,), axis_types=(AxisType.Auto,), devices=devices)
