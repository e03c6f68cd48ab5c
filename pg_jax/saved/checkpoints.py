"""Saves and restores state. Orbax's API moves between versions, so only this module uses it."""

import contextlib
import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from pg_jax.errors import StorageError, UserError
from pg_jax.method import State
from pg_jax.parallel import hosts
from pg_jax.saved import stored_arrays
from pg_jax.saved.stored_arrays import DamagedError

log = logging.getLogger(__name__)


class Checkpoints:
    """A trainer's checkpoints. Saves go on in the background until `close`."""

    def __init__(self, folder: epath.Path, keep: int):
        # Hosts meet at barriers by name, and two folders may be saving at once.
        barriers = ocp.options.MultiprocessingOptions(barrier_sync_key_prefix=folder.name)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep, cleanup_tmp_directories=True, multiprocessing_options=barriers
        )
        self._folder, self._manager = folder, ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, state: State, note: dict[str, Any] | None = None) -> None:
        trees = items(state.without_frozen())
        saves: dict[str, Any] = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        saves |= {"note": ocp.args.JsonSave(note)} if note else {}
        sums = ocp.args.JsonSave({name: _checksums(tree).tolist() for name, tree in trees.items()})
        with self._failure_reported():
            self._manager.save(step, args=ocp.args.Composite(**saves, checksums=sums), force=True)

    def raise_if_failed(self) -> None:
        # Orbax's `check_for_errors` would hide the failure from its thread that deletes old steps.
        if not self._manager.is_saving_in_progress():
            with self._failure_reported():
                self._manager.wait_until_finished()

    def close(self) -> None:
        with self._failure_reported():
            self._manager.close()

    @contextlib.contextmanager
    def _failure_reported(self) -> Iterator[None]:
        try:
            yield
        except jax.errors.JaxRuntimeError:
            raise
        except Exception as error:  # TensorStore's failures to write are ValueErrors.
            raise StorageError(
                f"A checkpoint cannot be saved in {self._folder}: {stored_arrays.reason(error)}.\n"
                "The earlier ones are intact. Check the free space and permissions, then run "
                "the same command again to resume."
            ) from error


def saved_steps(folder: epath.Path) -> list[int]:
    """The steps whose checkpoints are complete, oldest first."""
    return sorted(ocp.utils.checkpoint_steps(folder))


def newest_step(folder: epath.Path) -> int:
    if not (steps := saved_steps(folder)):
        raise UserError(f"{folder.parent} has no checkpoint yet. Train it first.")
    return steps[-1]


def newest_note(folder: epath.Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return json.loads((folder / f"{newest_step(folder)}/note/metadata").read_text())
    except (FileNotFoundError, ValueError):
        return {}


@contextlib.contextmanager
def newest(folder: epath.Path) -> Iterator[epath.Path]:
    """For a reader, which never falls back on an older checkpoint."""
    try:
        yield folder / str(newest_step(folder))
    except DamagedError as error:
        remedy = "Run the train command again, or move it away to use the one before."
        raise UserError(f"{error}\n{remedy}") from error


def restore_last_good(folder: epath.Path, read: Callable[[epath.Path], State]) -> State | None:
    """For a trainer. Damaged checkpoints newer than the one returned are moved aside."""
    steps = hosts.on_first_host(lambda: saved_steps(folder))
    damaged: dict[int, DamagedError] = {}
    for step in reversed(steps):
        try:
            state = read(folder / str(step))
        except DamagedError as error:
            damaged[step] = error
            continue
        hosts.on_first_host(lambda: _move_aside(folder, damaged))
        return state
    if damaged:
        raise UserError(
            f"{damaged[steps[-1]]}\nThere is no good one before it, and nothing was changed. "
            f"To start afresh, move {folder} away."
        )
    return None


def restore(checkpoint: epath.Path, shapes: State, shardings: State) -> State:
    """Each host reads its own part, whatever devices saved it."""
    placed = jax.tree.map(lambda shape, place: shape.update(sharding=place), shapes, shardings)
    return from_items({name: _restore(checkpoint, name, t) for name, t in items(placed).items()})


def fits(checkpoint: epath.Path, shapes: State) -> bool:
    """Whether it holds arrays of just these names and shapes."""
    return all(
        stored_arrays.shapes(checkpoint, item) == {k: a.shape for k, a in by_name(tree).items()}
        for item, tree in items(shapes).items()
    )


def digest(state: State) -> str:
    """SHA-256 of every array's name, type, shape and bytes."""
    sha256 = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(state.without_frozen()):
        stored_arrays.add_to_digest(sha256, jax.tree_util.keystr(path), np.asarray(leaf))
    return sha256.hexdigest()


def items(state: State) -> dict[str, Any]:
    """Weights are an item of their own, so that generation reads no optimiser state."""
    return {"params": state.params, "rest": {"step": state.step, "optimizer": state.optimizer}}


def from_items(trees: dict[str, Any]) -> State:
    return State(params=trees["params"], **trees["rest"])


def by_name(tree: Any) -> dict[str, Any]:
    """A tree's arrays in order, under the names that `stored_arrays` gives them."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


@jax.jit
def _checksums(tree: Any) -> jax.Array:
    return jnp.stack([stored_arrays.checksum(leaf) for leaf in jax.tree.leaves(tree)])


def _restore(checkpoint: epath.Path, item: str, shapes: Any) -> Any:
    with hosts.failing_together(DamagedError), stored_arrays.failures_explained(checkpoint):
        expected = stored_arrays.checksums(checkpoint, item)
        # A checkpointer would end in a barrier, which a host that fails never reaches.
        handler = ocp.StandardCheckpointHandler()
        tree = handler.restore(checkpoint / item, args=ocp.args.StandardRestore(shapes))
    if _checksums(tree).tolist() != expected:
        reason = "its arrays do not match their checksums"
        raise DamagedError(f"The checkpoint {checkpoint} cannot be read: {reason}.")
    return tree


def _move_aside(folder: epath.Path, damaged: dict[int, DamagedError]) -> None:
    for step, error in damaged.items():
        aside = folder.parent / f"damaged-checkpoint-{step}-{time.strftime('%Y%m%d-%H%M%S')}"
        (folder / str(step)).rename(aside)
        log.warning(f"{error}\nMoved it to {aside}; going back to the one before.")
