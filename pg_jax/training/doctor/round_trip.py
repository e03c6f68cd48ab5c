"""Saves and restores a checkpoint beside whatever a work directory holds, and removes it."""

import contextlib
import os
import uuid
from collections.abc import Iterator

import jax
import numpy as np
from etils import epath

from pg_jax import storage
from pg_jax.errors import StoppedError
from pg_jax.method import State
from pg_jax.parallel import hosts, sharding
from pg_jax.saved import checkpoints
from pg_jax.saved.workdir import Workdir
from pg_jax.training import preemption
from pg_jax.training.doctor import machines


def of_a_checkpoint(path: epath.Path) -> str:
    root, mesh = Workdir(path).root, sharding.mesh_of(jax.devices())
    weights = np.random.default_rng(0).random((mesh.size, 4096), np.float32)
    state = State(np.array(1, np.int32), {"weights": weights}, {"moments": -weights})  # type: ignore[arg-type]
    rows = sharding.by_row(mesh)
    shardings = State(sharding.replicated(mesh), {"weights": rows}, {"moments": rows})  # type: ignore[arg-type]
    with preemption.sigterm_noted() as sigterm, _scratch_folder(root) as folder:
        with contextlib.closing(checkpoints.Checkpoints(folder, keep=1)) as saver:
            saver.save(1, sharding.from_every_host(state, shardings))
        # Restoring compares each array with the checksum of what was saved.
        checkpoints.restore(folder / "1", jax.eval_shape(lambda: state), shardings)
    if hosts.any_host(sigterm.is_set()):
        raise StoppedError("stopped by SIGTERM, with nothing to save. Run again to resume.")
    return f"saved in {root}, read back and removed"


@contextlib.contextmanager
def _scratch_folder(root: epath.Path) -> Iterator[epath.Path]:
    """It is named as a draft, so that a run can begin beside one that a kill left behind."""
    folder = root / storage.DRAFT.format(hosts.on_first_host(lambda: uuid.uuid4().hex))
    new_folders: list[epath.Path] = []

    def make() -> None:
        with storage.failures_reported(root):
            if not storage.is_remote(root):
                new_folders.extend(path for path in (root, *root.parents) if not path.exists())
            folder.mkdir(parents=True)
            (folder / "seen").write_bytes(b"")

    with storage.failures_reported(root):
        try:
            hosts.on_first_host(make)
            machines.require_on_every_host(
                (folder / "seen").exists(),
                f"this host does not see host 0's {root}. Use gs:// or a shared file system.",
            )
            yield folder
        finally:
            if hosts.is_first_host() and folder.exists():
                folder.rmtree()
            for path in new_folders:
                with contextlib.suppress(OSError):  # A run may have begun there since.
                    os.rmdir(path)
