"""Saves and restores state. Orbax's API moves between versions, so only this module uses it."""

import hashlib
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from pg_jax.errors import UserError
from pg_jax.methods import Method, Params, State


class Checkpoints:
    """A trainer's checkpoints. Saves go on in the background until `close`."""

    def __init__(self, folder: epath.Path, keep: int):
        options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, state: State) -> None:
        # Weights are an item of their own, so that generation reads no optimiser state.
        items = {"params": state.params, "rest": {"step": state.step, "optimizer": state.optimizer}}
        saves = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        self._manager.save(step, args=ocp.args.Composite(**saves), force=True)

    def close(self) -> None:
        self._manager.close()


def saved_steps(folder: epath.Path) -> list[int]:
    """The steps whose checkpoints are complete, oldest first."""
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


def restore_state(folder: epath.Path, method: Method, shardings: Any = None) -> State:
    """The newest checkpoint, whatever devices saved it. By default it lands on one device."""
    shapes = _shapes(method, shardings)
    rest = _restore(folder, "rest", {"step": shapes.step, "optimizer": shapes.optimizer})
    return State(params=_restore(folder, "params", shapes.params), **rest)


def restore_params(folder: epath.Path, method: Method) -> Params:
    return _restore(folder, "params", _shapes(method, None).params)


def digest(state: State) -> str:
    """SHA-256 of every array's name, type, shape and bytes."""
    sha256 = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(state):
        array = np.asarray(leaf)
        sha256.update(f"{jax.tree_util.keystr(path)} {array.dtype} {array.shape}".encode())
        sha256.update(array.tobytes())
    return sha256.hexdigest()


def _shapes(method: Method, shardings: Any) -> State:
    shapes = jax.eval_shape(method.init, jax.random.key(0))
    if shardings is None:
        one_device = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
        shardings = jax.tree.map(lambda _: one_device, shapes)
    return jax.tree.map(lambda shape, sharding: shape.update(sharding=sharding), shapes, shardings)


def _restore(folder: epath.Path, item: str, shapes: Any) -> Any:
    steps = saved_steps(folder)
    if not steps:
        raise UserError(f"{folder.parent} has no checkpoint yet. Train it first.")
    newest = folder / str(steps[-1])
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(newest / item, shapes)
    except Exception as error:  # Orbax raises many kinds, the bare Exception among them.
        reason = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"The checkpoint {newest} cannot be read: {reason}\n"
            "If it is damaged, move it out of that folder to fall back on the one before."
        ) from error
