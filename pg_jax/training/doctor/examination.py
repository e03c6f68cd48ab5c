"""Runs the checks in order on every host, and ends at the first that fails."""

import contextlib
import functools
import logging
import os
import threading
from collections.abc import Callable, Iterator

import jax
from etils import epath

from pg_jax.errors import ReportedError, StoppedError, StorageError, first_line
from pg_jax.training.doctor import machines, one_step, round_trip

SECONDS_FOR_A_CHECK = 600  # A collective that misses a host would wait for ever.

log = logging.getLogger(__name__)


def keep_the_cpu_and_spare_memory() -> None:
    """Must come before JAX first uses a device."""
    # The launchers name one platform. With the CPU too, a host that lacks it can tell the others.
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # A run may hold the GPUs.


def examine(workdir: epath.Path | None) -> Iterator[str]:
    """Yields a line for each check. All hosts must call this together."""
    yield _checked("devices", machines.devices)
    yield _checked("collective", machines.collective)
    yield _checked("step", one_step.is_finite)
    # This comes last, so that the status of a storage failure also says that all else is well.
    if not workdir:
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
