"""A clu `MetricWriter` for TensorBoard's event files. Importing it imports TensorFlow.

clu's own `SummaryWriter` cannot take its place. It cannot mark a restart, so a resumed run's curves
would double back. It needs a TensorFlow plugin for `gs://`. And it appends hyper-parameters, of
which TensorBoard shows only a run's first.
"""

import io
import itertools
import math
import os
import time
from collections.abc import Mapping
from typing import Any

from clu.metric_writers import MetricWriter
from etils import epath
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from pg_jax import storage

_SECONDS_BETWEEN_UPLOADS = 30
_FRAME_BYTES = 16  # Around each record are its length and two checksums.
_HPARAMS_FILE = "events.out.tfevents.0.hparams"  # TensorBoard reads files in order of name.


class EventWriter(MetricWriter):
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

    def write_scalars(self, step: int, scalars: Mapping[str, Any]) -> None:
        for tag, value in scalars.items():
            self._add(step=step, summary=scalar_pb(tag, float(value)))
        self._flush_unless_costly()

    def write_texts(self, step: int, texts: Mapping[str, str]) -> None:
        for tag, text in texts.items():
            self._add(step=step, summary=text_pb(tag, text))
        self._flush_unless_costly()

    def write_hparams(self, hparams: Mapping[str, Any]) -> None:
        """Replaces the earlier ones. With no trial ID, the run gets a row under its own name."""
        shown = {key: _as_hparam(value) for key, value in hparams.items()}
        record = _record(summary=hparams_pb(shown, trial_id=""))
        storage.write_whole(self._file.with_name(_HPARAMS_FILE), record)

    def _refuse(self, *arguments: Any, **options: Any) -> None:
        raise NotImplementedError("A run writes only scalars, texts and hyper-parameters.")

    write_summaries = write_images = write_videos = write_audios = write_histograms = _refuse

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

    def close(self) -> None:
        self.flush()

    def _flush_unless_costly(self) -> None:
        recent = time.monotonic() - self._uploaded_at < _SECONDS_BETWEEN_UPLOADS
        if not (storage.is_remote(self._file) and recent):
            self.flush()

    def _add(self, **fields: Any) -> None:
        self._buffer.write(_record(**fields))


def _record(**fields: Any) -> bytes:
    framed = io.BytesIO()
    RecordWriter(framed).write(Event(wall_time=time.time(), **fields).SerializeToString())
    return framed.getvalue()


def _as_hparam(value: Any) -> float | str:
    """TensorBoard takes only text and finite numbers. One infinity would empty the whole tab."""
    return value if isinstance(value, int | float) and math.isfinite(value) else str(value)


def _drop_after(step: int, file: epath.Path) -> None:
    """Cuts the file off at its first later step, or at a damaged or half-written record."""
    with storage.local_copy(file) as local:  # The loader cannot reach `gs://`.
        records = RawEventFileLoader(local).Load()
        earlier = itertools.takewhile(lambda r: Event.FromString(r).step <= step, records)
        kept = sum(len(record) + _FRAME_BYTES for record in earlier)
    if kept < file.stat().length and storage.is_remote(file):
        file.write_bytes(file.read_bytes()[:kept])
    elif kept < file.stat().length:
        os.truncate(file, kept)  # In place, as the disk may be full.
