"""Writes TensorBoard's event files, so that a resumed run's curves do not double back.

clu's writer can neither mark a restart nor, without a TensorFlow plugin, reach `gs://`.
"""

import io
import itertools
import os
import time
from collections.abc import Mapping
from typing import Any

from etils import epath
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray

from pg_jax import storage
from pg_jax.data.quiet_tensorflow import import_tensorflow

_SECONDS_BETWEEN_UPLOADS = 30
_FRAME_BYTES = 16  # Around each record are its length and two checksums.


class EventWriter:
    def __init__(self, folder: epath.Path, step: int):
        """Drops what an earlier run wrote after `step`, from which this one goes on."""
        folder.mkdir(parents=True, exist_ok=True)
        for file in storage.matching(folder, "events.out.tfevents.*"):
            _drop_after(step, file)
        self._file = folder / f"events.out.tfevents.{time.time():.6f}"
        self._buffer, self._written, self._uploaded_at = io.BytesIO(), 0, time.monotonic()
        self._add(file_version="brain.Event:2")
        # A TensorBoard that is already running drops its copy of those steps at this mark.
        self._add(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        for tag, value in scalars.items():
            self._add(step=step, summary=scalar_pb(tag, float(value)))
        self._flush_unless_costly()

    def write_texts(self, step: int, texts: Mapping[str, str]) -> None:
        for tag, text in texts.items():
            self._add(step=step, summary=text_pb(tag, text))
        self._flush_unless_costly()

    def flush(self) -> None:
        content = self._buffer.getvalue()
        if len(content) == self._written:
            return
        if storage.is_remote(self._file):  # An object cannot be appended to.
            self._file.write_bytes(content)
        else:
            with open(self._file, "ab") as stream:
                stream.write(content[self._written :])
        self._written, self._uploaded_at = len(content), time.monotonic()

    def _flush_unless_costly(self) -> None:
        recent = time.monotonic() - self._uploaded_at < _SECONDS_BETWEEN_UPLOADS
        if not (storage.is_remote(self._file) and recent):
            self.flush()

    def _add(self, **fields: Any) -> None:
        event = Event(wall_time=time.time(), **fields)
        RecordWriter(self._buffer).write(event.SerializeToString())


class NoWriter:
    """Stands in for the writer on every host but the first."""

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None: ...
    def write_texts(self, step: int, texts: Mapping[str, str]) -> None: ...
    def flush(self) -> None: ...


def last_scalars(folder: epath.Path) -> dict[str, float]:
    """The newest value of each tag."""
    import_tensorflow()
    found = {}
    for file in storage.matching(folder, "events.out.tfevents.*"):
        with storage.local_copy(file) as local:
            for record in RawEventFileLoader(local).Load():
                for value in Event.FromString(record).summary.value:
                    if value.metadata.plugin_data.plugin_name == "scalars":
                        found[value.tag] = make_ndarray(value.tensor).item()
    return found


def _drop_after(step: int, file: epath.Path) -> None:
    """Cuts the file off at its first later step, or at a damaged or half-written record."""
    import_tensorflow()  # The loader would import it with its start-up messages.
    with storage.local_copy(file) as local:  # The loader cannot reach `gs://`.
        records = RawEventFileLoader(local).Load()
        earlier = itertools.takewhile(lambda r: Event.FromString(r).step <= step, records)
        kept = sum(len(record) + _FRAME_BYTES for record in earlier)
    if kept < file.stat().length and storage.is_remote(file):
        file.write_bytes(file.read_bytes()[:kept])
    elif kept < file.stat().length:
        os.truncate(file, kept)  # In place, as the disk may be full.
