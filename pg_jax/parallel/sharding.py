"""Where arrays live on a mesh of two axes.

Batches are split by row over both. The state is split along the weight axis, and copied along the
data axis.
"""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from pg_jax.config import Config, replace
from pg_jax.errors import UserError, nearest_multiples
from pg_jax.parallel.host_slice import HostSlice

AXES = _DATA, WEIGHTS = "data", "weights"
STACKED = "blocks"  # Arrays under this key have one more axis, which counts layers.
_AXIS_TYPES = AxisType.Auto, AxisType.Auto
_SMALLEST_TO_SPLIT = 4096  # Gathering a smaller array costs more than holding it whole.

log = logging.getLogger(__name__)


def with_rows_for(devices: int, config: Config) -> Config:
    """On a pod that is some times larger than `train.row_multiple`, gives every device a row."""
    train, parts = config.train, devices * config.train.accumulate
    if parts == train.row_multiple or parts % train.row_multiple:
        return config
    changes = {"train.row_multiple": parts}
    if "batch_size" in train:
        changes["train.batch_size"] = train.batch_size + -train.batch_size % parts
    listed = " and ".join(f"config.{key}={value}" for key, value in changes.items())
    log.info(f"Using {listed}, so that each of the {devices} devices has rows.")
    return replace(config, changes)


def make_mesh(train: Config, devices: Sequence[Any] | None = None) -> Mesh:
    devices = devices or jax.devices()
    return mesh_of(devices, abstract_mesh(train, len(devices)).shape[WEIGHTS])


def abstract_mesh(train: Config, devices: int) -> AbstractMesh:
    """The shape of a run's mesh on that many devices. A step can be traced and lowered for it."""
    parts = devices * train.accumulate
    if train.row_multiple % parts:
        raise UserError(
            f"Batches come in multiples of {train.row_multiple} rows, which do not divide among "
            f"{devices} devices times config.train.accumulate={train.accumulate}. "
            f"Set config.train.row_multiple={nearest_multiples(train.row_multiple, parts)}."
        )
    fully_sharded, asked = train.sharding == "fully_sharded", train.weight_axis
    if fully_sharded and asked not in (0, devices):
        raise UserError(
            f"config.train.weight_axis={asked}, but config.train.sharding=fully_sharded splits "
            f"the weights over all {devices} devices. Give only one of them."
        )
    if asked and devices % asked:
        raise UserError(f"config.train.weight_axis={asked} must divide the {devices} devices.")
    weight_axis = asked or (devices if fully_sharded else 1)
    return AbstractMesh((devices // weight_axis, weight_axis), AXES, axis_types=_AXIS_TYPES)


def local_mesh(split_weights: bool = False) -> Mesh:
    return mesh_of(jax.local_devices(), jax.local_device_count() if split_weights else 1)


def splits_weights(mesh: Mesh | AbstractMesh) -> bool:
    return mesh.shape.get(WEIGHTS, 1) > 1


class RowLayout(NamedTuple):
    """Where the rows of a batch go when they are decoded or scored."""

    sharding: NamedSharding
    parts: int  # The devices that each have rows of their own.

    def put(self, batch: Any) -> Any:
        if self.sharding.is_fully_addressable:
            return jax.device_put(batch, self.sharding)
        return jax.tree.map(
            lambda x: x if isinstance(x, jax.Array) else from_every_host(x, self.sharding), batch
        )

    def everywhere(self, tree: Any) -> Any:
        """A whole copy on each of the devices."""
        return RowLayout(replicated(self.sharding.mesh), 1).put(tree)


def row_layout(weights_mesh: Mesh | None = None) -> RowLayout:
    """Whole weights decode rows of their own on each local device.

    Split weights stay where they are, and all of their devices, on every host, work on the same
    rows. Rows of their own would have each device gather the whole model for every token.
    """
    if weights_mesh and splits_weights(weights_mesh):
        return RowLayout(replicated(weights_mesh), 1)
    return RowLayout(by_row(local_mesh()), jax.local_device_count())


def by_row(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(AXES))


def replicated(mesh: Mesh | AbstractMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def is_stacked(path: Sequence[Any]) -> bool:
    return jax.tree_util.DictKey(STACKED) in path


def own_slice(mesh: Mesh) -> HostSlice:
    places = by_row(mesh).addressable_devices_indices_map((mesh.size,)).values()
    return HostSlice(tuple(sorted(place[0].start or 0 for place in places if place)), mesh.size)


def from_host_slices(own_rows: Any, mesh: Mesh) -> Any:
    """The global batch, from each host's rows of it."""
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(by_row(mesh), x), own_rows)


def on_this_host(tree: Any) -> Any:
    """Whole copies, on the local devices. All hosts must ask."""
    local = replicated(local_mesh())
    return jax.tree.map(
        lambda x: jax.make_array_from_single_device_arrays(
            x.shape, local, [shard.data for shard in x.addressable_shards]
        ),
        jax.device_put(tree, jax.tree.map(lambda x: replicated(x.sharding.mesh), tree)),
    )


def for_decoding(params: Any) -> Any:
    """A trainer's weights where `row_layout` expects them. Nothing is copied."""
    return (
        params if splits_weights(jax.tree.leaves(params)[0].sharding.mesh) else on_this_host(params)
    )


def from_every_host(tree: Any, shardings: Any) -> Any:
    """Places arrays of which every host has the same whole copy."""

    def place(array: Any, sharding: NamedSharding) -> jax.Array:
        whole = np.array(array)  # A copy, as the step may write over what it is given.
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)

    return jax.tree.map(place, tree, shardings)


def state_shardings(shapes: Any, mesh: Mesh) -> Any:
    """Each large array is split along the weight axis, on its largest axis that divides evenly."""
    parts = mesh.shape[WEIGHTS]

    def place(path: Any, array: jax.ShapeDtypeStruct) -> NamedSharding:
        first = int(is_stacked(path))  # A stack is split as each of its layers is.
        axes = [axis for axis in range(first, array.ndim) if array.shape[axis] % parts == 0]
        if parts == 1 or math.prod(array.shape[first:]) < _SMALLEST_TO_SPLIT or not axes:
            return replicated(mesh)
        largest = max(axes, key=array.shape.__getitem__)
        return NamedSharding(mesh, PartitionSpec(*[None] * largest, WEIGHTS))

    return jax.tree.map_with_path(place, shapes)


def mesh_of(devices: Sequence[Any], weight_axis: int = 1) -> Mesh:
    shape = len(devices) // weight_axis, weight_axis
    if len({getattr(device, "slice_index", 0) for device in devices}) > 1:
        # Each GPU machine counts as a slice, and `make_mesh` refuses more than one. Neighbours in
        # this order share a machine, and so the weight axis gets the fast links.
        return Mesh(np.reshape(devices, shape), AXES, axis_types=_AXIS_TYPES)
    if 1 in shape:  # The order of one axis, which suits a ring of all the devices.
        ring = jax.make_mesh((len(devices),), (_DATA,), axis_types=_AXIS_TYPES[:1], devices=devices)
        return Mesh(ring.devices.reshape(shape), AXES, axis_types=_AXIS_TYPES)
    grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, axis_types=_AXIS_TYPES)
