"""Saves and restores state. Orbax's API moves, so only this module and `stored_arrays` use it."""

import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from pg_jax import storage
from pg_jax.errors import StorageError, UserError
from pg_jax.method import State
from pg_jax.parallel import hosts
from pg_jax.saved import stored_arrays
from pg_jax.saved.stored_arrays import DamagedError, by_name

_DRAFT = ".orbax-checkpoint-tmp"
# Orbax takes a path for a pattern, and TensorStore takes a bucket's for a URL. Both need Unicode.
_UNUSABLE = rf"[*?[\\\0-\x1f\ud800-\udfff]|\.__lock|{re.escape(_DRAFT)}"
_STEP = re.compile(r"0|[1-9][0-9]*")
_PARTS = ("params", "rest", "checksums", "note", "_CHECKPOINT_METADATA")

log = logging.getLogger(__name__)


class Checkpoints:
    """A trainer's checkpoints. Every host makes the same calls.

    The first is read back before any older one is deleted. The rest are saved in the background.
    """

    def __init__(self, folder: epath.Path, keep: int):
        # Hosts meet at barriers by name, and two folders may be saving at once.
        barriers = ocp.options.MultiprocessingOptions(barrier_sync_key_prefix=folder.name)
        self._folder, self._keep, self._proven = folder, keep, False
        self._kept = ocp.checkpoint_managers.LatestN(None)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=self._kept, multiprocessing_options=barriers
        )
        hosts.on_first_host(lambda: _remove_unfinished(folder))
        self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, state: State, note: dict[str, Any] | None = None) -> None:
        trees = items(state.without_frozen())
        saves: dict[str, Any] = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        saves |= {"note": ocp.args.JsonSave(note)} if note else {}
        sums = ocp.args.JsonSave({name: _checksums(tree).tolist() for name, tree in trees.items()})
        with self._failure_reported():
            self._manager.save(step, args=ocp.args.Composite(**saves, checksums=sums), force=True)
        if not self._proven:
            self._prove(step)

    def raise_if_failed(self) -> None:
        # Orbax's `check_for_errors` would hide the failure from its thread that deletes old steps.
        if not self._manager.is_saving_in_progress():
            with self._failure_reported():
                self._manager.wait_until_finished()

    def close(self) -> None:
        with self._failure_reported():
            self._manager.close()

    def _prove(self, step: int) -> None:
        with self._failure_reported():
            self._manager.wait_until_finished()
        hosts.on_first_host(lambda: _read_back(self._folder, step))
        with self._failure_reported():
            for old in sorted(self._manager.all_steps())[: -self._keep]:
                self._manager.delete(old)
        self._proven, self._kept.n = True, self._keep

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


def require_usable_path(folder: epath.Path) -> None:
    unusable = _UNUSABLE + "|[#%|]" * storage.is_remote(folder)
    if found := re.search(unusable, str(folder)):
        raise UserError(
            f"Checkpoints cannot be kept in {str(folder)!r}, as its path has {found[0]!r}. "
            "Choose or rename --workdir without that, or give a link to the folder."
        )


def saved_steps(folder: epath.Path) -> list[int]:
    """The steps whose checkpoints are complete, oldest first. Other names are the user's."""
    named = [path for path in storage.matching(folder, "*") if _STEP.fullmatch(path.name)]
    return sorted(int(path.name) for path in named if ocp.step.is_path_finalized(path))


def newest_step(folder: epath.Path) -> int:
    if not (steps := saved_steps(folder)):
        raise UserError(f"{folder.parent} has no checkpoint yet. Train it first.")
    return steps[-1]


def newest_note(folder: epath.Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return storage.read_json(folder / f"{newest_step(folder)}/note/metadata")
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
    return stored_arrays.digest_of(state.without_frozen()._asdict(), np.asarray)


def items(state: State) -> dict[str, Any]:
    """Weights are an item of their own, so that generation reads no optimiser state."""
    return {"params": state.params, "rest": {"step": state.step, "optimizer": state.optimizer}}


def from_items(trees: dict[str, Any]) -> State:
    return State(params=trees["params"], **trees["rest"])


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


def _remove_unfinished(folder: epath.Path) -> None:
    """Orbax's own cleaning would also delete any folder that the user has put there."""
    for path in storage.matching(folder, "*"):
        step, drafted, _ = path.name.partition(_DRAFT)
        if _STEP.fullmatch(step) and path.is_dir() and not ocp.step.is_path_finalized(path):
            names = [part.name for part in path.iterdir() if part.name]
            if drafted or all(name.startswith(_PARTS) for name in names):  # A bucket has no drafts.
                path.rmtree()


def _read_back(folder: epath.Path, step: int) -> None:
    """One array at a time, as the devices may have no room for a second state."""
    try:
        for item in ("params", "rest"):
            for _ in stored_arrays.read(folder / str(step), item):
                pass
    except DamagedError as error:
        _move_aside(folder, {step: error})
        raise StorageError(
            f"A checkpoint that was just saved in {folder} cannot be read back. Any earlier ones "
            "are intact. Move the work directory to another place, and run the command again."
        ) from error


def _move_aside(folder: epath.Path, damaged: dict[int, DamagedError]) -> None:
    for step, error in damaged.items():
        aside = folder.parent / f"damaged-checkpoint-{step}-{time.strftime('%Y%m%d-%H%M%S')}"
        (folder / str(step)).rename(aside)
        log.warning(f"{error}\nMoved it to {aside}; going back to the one before.")
