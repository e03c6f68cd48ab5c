"""Runs the checks in order on every host, and ends at the first that fails."""

import contextlib
import functools
import importlib.util
import logging
import os
import threading
from collections.abc import Callable, Iterator

import jax
from etils import epath

from pg_jax.errors import ReportedError, StoppedError, StorageError, first_line
from pg_jax.parallel import hosts
from pg_jax.training.doctor import machines, round_trip, systems

SECONDS_FOR_A_CHECK = 600  # A collective that misses a host would wait for ever.

log = logging.getLogger(__name__)


def keep_the_cpu_and_spare_memory() -> None:
    """Must come before JAX first uses a device."""
    # The launchers name one platform, but the losses are compared with the CPU's.
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # A run may hold the GPUs.


def examine(workdir: epath.Path | None) -> Iterator[str]:
    """Yields a line for each check. All hosts must call this together."""
    yield _checked("devices", machines.devices)
    yield _checked("collective", machines.collective)
    for name in systems.SIZES:
        yield _checked(name, functools.partial(systems.against_the_cpu, name))
    if _any_host_lacks("tensorflow"):
        yield _line("tf.data", "left out", "TensorFlow is not installed, and training needs it")
    else:
        yield _checked("tf.data", machines.batches_ahead)
    # This comes last, so that the status of a storage failure also says that all else is well.
    if _any_host_lacks("orbax"):
        yield _line("checkpoint", "left out", "Orbax is not installed, and training needs it")
    elif not workdir:
        yield _line("checkpoint", "left out", "there is no --workdir to try it in")
    else:
        yield _checked("checkpoint", functools.partial(round_trip.of_a_checkpoint, workdir))


def _checked(name: str, check: Callable[[], str]) -> str:
    """A check returns what it found, or raises an error."""
    with time_limit(name):
        try:
            return _line(name, "ok", check())
        except StoppedError:
            raise
        except Exception as error:  # A driver's or a compiler's error is a finding too.
            kind = StorageError if isinstance(error, StorageError) else ReportedError
            reason = error if isinstance(error, ReportedError) else first_line(error)
            raise kind(f"the {name} check failed: {reason}") from error


def _line(name: str, verdict: str, finding: str) -> str:
    return f"{name:12}{verdict:10}{finding}"


def _any_host_lacks(package: str) -> bool:
    with time_limit(package):
        return hosts.any_host(not importlib.util.find_spec(package))


@contextlib.contextmanager
def time_limit(name: str) -> Iterator[None]:
    def give_up() -> None:
        log.error(f"pg-jax: the {name} check failed: no answer in {SECONDS_FOR_A_CHECK} s.")
        os._exit(1)  # An exception could not reach a thread that waits inside XLA.

    timer = threading.Timer(SECONDS_FOR_A_CHECK, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
