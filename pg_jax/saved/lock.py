"""Keeps a second writer from a work directory or an output, and lets one in if the first died."""

import contextlib
import errno
import itertools
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from pg_jax import storage
from pg_jax.errors import UserError

NAME = "trainer.lock"
BEAT_SECONDS = 5.0
_BEATS_UNTIL_DEAD = 12
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

log = logging.getLogger(__name__)


class InUseError(UserError):
    pass


@contextlib.contextmanager
def held(folder: epath.Path, name: str = NAME) -> Iterator[None]:
    """Holds the folder's lock of that name until the block ends, unless another process has it."""
    file, owner = folder / name, f"process {os.getpid()} on {socket.gethostname()}"
    with contextlib.ExitStack() as stack:
        if storage.is_remote(folder) or not _take_kernel_lock(file, owner, stack):
            _take_lease(file, owner, stack)
        yield


def _take_kernel_lock(file: epath.Path, owner: str, stack: contextlib.ExitStack) -> bool:
    """Takes a lock that dies with its process. Returns False if the file system has none."""
    if not file.parent.exists():
        stack.callback(_remove_if_empty, file.parent)
    try:
        # filelock's own fallback would keep everyone out after a trainer on another host died.
        stack.enter_context(filelock.FileLock(file, timeout=0.1, fallback_to_soft=False))
    except filelock.Timeout:
        raise _in_use(file) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    stack.callback(file.unlink, missing_ok=True)
    file.write_text(owner)
    return True


def _take_lease(file: epath.Path, owner: str, stack: contextlib.ExitStack) -> None:
    """The owner keeps rewriting the file. Others watch for a change, and so compare no clocks."""
    if seen := _read(file):
        wait = _BEATS_UNTIL_DEAD * BEAT_SECONDS
        log.info(f"Waiting up to {wait:.0f} s to see whether the last writer is alive.")
        for _ in range(_BEATS_UNTIL_DEAD):
            time.sleep(BEAT_SECONDS)
            if not (now := _read(file)):
                break
            if now != seen:
                raise _in_use(file)
    ours, beats, released = f"{owner}\n{uuid.uuid4()}\n", itertools.count(), threading.Event()

    def beat() -> None:
        storage.write_whole(file, f"{ours}{next(beats)}".encode())

    def keep_beating() -> None:
        while not released.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # A failed request is tried at the next beat.
                if (now := _read(file)) and not now.startswith(ours):
                    log.error(f"pg-jax: another process has taken over {file.parent}; stopping.")
                    os._exit(1)
                beat()

    def release() -> None:
        released.set()
        thread.join()
        with contextlib.suppress(Exception):  # Left behind, it only delays the next writer.
            if _read(file).startswith(ours):
                file.unlink()

    beat()
    time.sleep(BEAT_SECONDS / 2)  # Of two that start together, the later writer wins.
    if not _read(file).startswith(ours):
        raise _in_use(file)
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    stack.callback(release)


def _read(file: epath.Path) -> str:
    try:
        return file.read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return ""


def _in_use(file: epath.Path) -> InUseError:
    owner = _read(file).partition("\n")[0][:100] or "just started"
    return InUseError(
        f"{file.parent} is in use by another trainer ({owner}). "
        "Wait for it, stop it, or choose another folder."
    )


def _remove_if_empty(folder: epath.Path) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
