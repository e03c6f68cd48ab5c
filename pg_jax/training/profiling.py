"""Traces a few steps for TensorBoard's Profile tab.

clu's periodic `Profile` would lose a trace that the run's end cuts short, and one for `gs://`.
"""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from clu import profiler
from etils import epath

STEPS = 5

log = logging.getLogger(__name__)


@contextlib.contextmanager
def traced(folder: epath.Path) -> Iterator[None]:
    """JAX writes to a local folder, from which the trace is copied, as `folder` may be remote."""
    with tempfile.TemporaryDirectory() as local:
        profiler.start(local)
        try:
            yield
        finally:
            profiler.stop()
        for file in Path(local).rglob("*.xplane.pb"):
            copy = folder / file.relative_to(local).as_posix()
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.read_bytes())
            log.info(f"Wrote the profile {copy}.")
