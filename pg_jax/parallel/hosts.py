"""Joins the hosts of a pod or cluster, and lets them agree. On one host it does nothing."""

import contextlib
import itertools
import json
import logging
import math
import os
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax._src import distributed, hardware_utils  # Not public, so pyproject.toml bounds JAX.
from jax.experimental import multihost_utils

from pg_jax import errors
from pg_jax.errors import ReportedError, StorageError, UserError

T = TypeVar("T")

# A host that is silent this long is dead, and the others exit.
_TIMEOUTS: dict[str, Any] = {"heartbeat_timeout_seconds": 60, "shutdown_timeout_seconds": 60}
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_turns = itertools.count()

log = logging.getLogger(__name__)


class Cluster(NamedTuple):
    """The flags of `pg-jax train` that name the hosts."""

    coordinator: str | None = None
    num_processes: int | None = None
    process_id: int | None = None


def arguments(cluster: Cluster) -> dict[str, Any] | None:
    """Returns the arguments of `jax.distributed.initialize`, or None for one process."""
    if cluster != Cluster():
        return _by_flags(cluster)
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:  # Only srun sets it.
        return {"cluster_detection_method": "slurm", "local_device_ids": _gpus_of_this_task()}
    # Ask the PCI bus: JAX's own test asks a metadata server wherever libtpu is installed.
    chips, _ = hardware_utils.num_available_tpu_chips_and_device_id()
    wanted = "tpu" in (os.environ.get("JAX_PLATFORMS") or "tpu")
    listed = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    return {} if chips and wanted and (listed or "TPU_SKIP_MDS_QUERY" not in os.environ) else None


@contextlib.contextmanager
def joined(cluster: Cluster) -> Iterator[None]:
    if (found := arguments(cluster)) is None:
        yield
        return
    if "coordinator_address" in found:
        log.info(f"Waiting for all hosts to reach {cluster.coordinator}.")
    jax.distributed.initialize(**found, **_TIMEOUTS)
    if jax.default_backend() == "cpu":
        # Loaded from the cache, a CPU program's collectives can race, and then hang or abort.
        jax.config.update("jax_enable_compilation_cache", False)
    if not is_first_host():
        logging.getLogger("pg_jax").setLevel(logging.WARNING)
    try:
        yield
    # These may strike one host alone. An orderly exit would wait for the rest, which wait for it.
    except StorageError as error:
        log.error(f"pg-jax: {error}")
        os._exit(error.status)
    except ReportedError:
        raise
    except Exception:
        log.error(f"{traceback.format_exc()}pg-jax: stopping. If another host failed, see its log.")
        os._exit(1)


def is_first_host() -> bool:
    return jax.process_index() == 0


def any_host(condition: bool) -> bool:
    """Returns whether a condition holds on any host. All hosts must call this together."""
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.array(condition)).any())


@contextlib.contextmanager
def failing_together(kind: type[ReportedError]) -> Iterator[None]:
    """If one host meets that error, all raise it, and none is left waiting. All hosts must ask."""
    try:
        yield
    except kind:
        any_host(True)
        raise
    if any_host(False):
        raise kind("Another host failed to read a file that this one could. See its log.")


def all_can_use(folder: Path) -> bool:
    """Whether the first host can write to a folder, and the others see what it writes."""
    with contextlib.ExitStack() as kept:

        def new_file() -> str:
            try:
                return kept.enter_context(tempfile.NamedTemporaryFile(dir=folder)).name
            except OSError:
                return ""

        return not any_host(not os.path.isfile(on_first_host(new_file)))


def on_first_host(work: Callable[[], T]) -> T:
    """Runs `work` on host 0. Every host gets its result, which must be JSON, or its error."""
    if jax.process_count() == 1:
        return work()
    # The coordinator's key-value store, as a collective would time out in hours of preparation.
    store: Any = distributed.global_state.client
    key = f"pg-jax/{next(_turns)}"
    if is_first_host():
        try:
            result = work()
        except ReportedError as error:
            kind = next(c.__name__ for c in type(error).mro() if c.__module__ == errors.__name__)
            store.key_value_set(f"{key}/done", json.dumps([kind, str(error)]))
            raise
        store.key_value_set(f"{key}/done", json.dumps([None, result]))
        return result
    while not (entries := store.key_value_dir_get(key)):
        time.sleep(0.1)
    ((_, message),) = entries
    kind, result = json.loads(message)
    if kind:
        raise getattr(errors, kind)(result)
    return result


def _gpus_of_this_task() -> list[int] | None:
    """A node's tasks share its GPUs equally. Left to itself, JAX gives each task only one."""
    env = os.environ
    if "JAX_LOCAL_DEVICE_IDS" in env:  # JAX reads that itself.
        return None
    tasks = math.ceil(int(env["SLURM_STEP_NUM_TASKS"]) / int(env.get("SLURM_STEP_NUM_NODES", 1)))
    if not (visible := env.get("CUDA_VISIBLE_DEVICES")):  # Slurm was not asked for GPUs.
        return [] if tasks == 1 else None  # An empty list hides none.
    gpus = visible.count(",") + 1
    if gpus == 1 or "SLURM_GPUS_PER_TASK" in env:  # It sees only its own.
        return list(range(gpus))
    if gpus % tasks:
        raise UserError(
            f"{tasks} tasks cannot share this node's {gpus} GPUs equally. "
            f"Give srun --ntasks-per-node={gpus}, or 1."
        )
    first = int(env["SLURM_LOCALID"]) * gpus // tasks
    return list(range(first, first + gpus // tasks))


def _by_flags(cluster: Cluster) -> dict[str, Any]:
    coordinator, count, index = cluster
    if coordinator is None or count is None or index is None:
        raise UserError("Give all three of --coordinator, --num-processes and --process-id.")
    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise UserError(f"--coordinator is {coordinator!r}, but must be HOST:PORT of process 0.")
    if not 0 <= index < count:
        raise UserError(f"--process-id counts from 0, and must be below --num-processes={count}.")
    return {
        "coordinator_address": coordinator,
        "num_processes": count,
        "process_id": index,
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": coordinator if host in _LOOPBACK else None,
    }
