"""What SIGTERM does: exit at once while there is nothing to save, and else ask the loop to stop."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from pg_jax.errors import StoppedError


def exit_at_sigterm() -> None:
    def leave(*_: object) -> None:
        os.write(2, b"pg-jax: stopped by SIGTERM, with nothing to save. Run again to resume.\n")
        os._exit(StoppedError.status)  # An exception here could be swallowed by any library.

    signal.signal(signal.SIGTERM, leave)


@contextlib.contextmanager
def sigterm_noted() -> Iterator[threading.Event]:
    received = threading.Event()
    before = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
