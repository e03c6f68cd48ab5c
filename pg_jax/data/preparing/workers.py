"""Spreads jobs over all cores."""

import collections
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from pg_jax.errors import ReportedError


def run_all(work: Callable[..., None], jobs: Iterable[tuple[Any, ...]]) -> None:
    """Takes jobs only as fast as they are done. A single one is not worth a process."""
    jobs = iter(jobs)
    first = list(itertools.islice(jobs, 2))
    if len(first) < 2:
        for job in first:
            work(*job)
        return
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    context = multiprocessing.get_context("spawn")  # A fork would copy JAX's threads' locks.
    pending: collections.deque[Future[None]] = collections.deque()
    try:
        with ProcessPoolExecutor(cores, context, _follow_parent) as pool:
            for job in itertools.chain(first, jobs):
                pending.append(pool.submit(work, *job))
                if len(pending) > cores + 1:
                    pending.popleft().result()
            for future in pending:
                future.result()
    except BrokenProcessPool as error:
        raise ReportedError(
            "A worker process was killed, perhaps for lack of memory. Run again to go on."
        ) from error


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and its death by any signal ends the worker."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
