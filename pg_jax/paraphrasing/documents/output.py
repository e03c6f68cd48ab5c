"""A job's output, and beside it the progress file that lets a killed job go on.

Output goes into the progress file before it goes into the output file. So wherever a job stops,
every byte of the file is accounted for, and any other byte is someone's edit.
"""

import contextlib
import dataclasses
import hashlib
import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

from pg_jax import storage
from pg_jax.errors import StorageError, UserError, first_line
from pg_jax.saved import outputs

FORMAT_VERSION = 2
_BLOCK = 2**20
_T = TypeVar("_T")

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Progress:
    settings: dict[str, Any]  # Everything but the input that the output depends on.
    inputs: int = 0
    input_sha256: str = ""  # Chained over the inputs that are done.
    output_bytes: int = 0
    output_sha256: str = ""  # Of those bytes. Format 1 has neither this nor the next field.
    last_chunk: str = ""  # What follows those bytes. The file may have all, some or none of it.
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    finished: bool = False
    uncounted: str = ""  # What a killed job of format 1 had after its bytes, and wrote again.
    format_version: int = FORMAT_VERSION


def claimed(path: str | None) -> contextlib.AbstractContextManager[None]:
    """Standard output, a device and a pipe hold nothing to lose, and are claimed by nobody."""
    if not path or _is_special(path):
        return contextlib.nullcontext()
    return outputs.claimed(storage.path(path))


class Output:
    """Changes nothing on disk until `open`. Only a local, regular file has a progress file."""

    def __init__(self, path: str | None, settings: dict[str, Any], resume: bool, overwrite: bool):
        self._path = path and os.path.expanduser(path)
        self._record: Path | None = None
        self._digest, self._unsaved, self._saved_inputs = hashlib.sha256(), bytearray(), 0
        self._resumed = False
        self.progress = Progress(json.loads(json.dumps(settings)))
        if self._path and not storage.is_remote(self._path) and not _is_special(self._path):
            self._record = progress_file(self._path)
            self._take_up(Path(self._path), self._record, resume, overwrite)
        elif resume:
            raise UserError("--resume needs --output to name a local file.")
        elif self._path and storage.is_remote(self._path) and not overwrite:
            outputs.require_empty(storage.path(self._path))

    def open(self) -> None:
        self._file: IO[bytes] = sys.stdout.buffer
        if self._path:
            keep = self._resumed or _is_special(self._path)
            self._file = outputs.opened(storage.path(self._path), keep)
        if self._resumed:
            with self._failures_reported():
                self._write_record()
                self._file.truncate(self.progress.output_bytes)
        self.save()

    def write(self, text: str | bytes) -> None:
        """Call this last for an input, when `progress` already counts it."""
        data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
        if self._record:
            self._unsaved += data
            return
        with self._failures_reported():
            self._file.write(data)
            self._file.flush()

    def saving_between(self, inputs: Iterable[_T]) -> Iterator[_T]:
        """The model asks for more inputs once a chunk is done, which is the time to save it."""
        for item in inputs:
            yield item
            if self.progress.inputs > self._saved_inputs:
                self.save()

    def save(self) -> None:
        progress, self._saved_inputs = self.progress, self.progress.inputs
        if not self._record:
            return
        with self._failures_reported():
            self._write_record()
            self._file.write(self._unsaved)
            self._file.flush()
            os.fsync(self._file.fileno())  # The next record will count these bytes as written.
        self._digest.update(self._unsaved)
        progress.output_bytes += len(self._unsaved)
        self._unsaved.clear()

    def finish(self) -> None:
        self.save()
        self.progress.finished = True
        self.save()
        if self._path:
            with self._failures_reported():
                self._file.close()

    def _write_record(self) -> None:
        self.progress.output_sha256 = self._digest.hexdigest()
        self.progress.last_chunk = self._unsaved.decode(errors="surrogateescape")
        record = json.dumps(vars(self.progress)) + "\n"
        storage.write_whole(storage.path(str(self._record)), record.encode())

    @contextlib.contextmanager
    def _failures_reported(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._path or isinstance(error, BrokenPipeError):
                raise
            if not storage.is_failure(error):
                raise
            with contextlib.suppress(OSError):  # Closing tries the failed write again.
                self._file.close()
            again = "with --resume" if self._record else "again"
            raise StorageError(
                f"{self._path} cannot be written: {first_line(error)}. "
                f"Check its free space, then run the same command {again}."
            ) from error

    def _take_up(self, path: Path, record: Path, resume: bool, overwrite: bool) -> None:
        saved = _read(record) if path.exists() else None
        if resume and saved and (path.stat().st_size or not saved.output_bytes):
            for name, value in self.progress.settings.items():
                if (before := saved.settings.get(name)) != value:
                    raise UserError(
                        f"{path} was begun with {name}={before!r}, not {value!r}. "
                        "To resume, give the same settings; to start again, delete it."
                    )
            if change := self._check_content(path, saved):
                raise UserError(
                    f"{path} has changed since the job wrote it: {change}. "
                    "To resume, undo that; to start again, move it away."
                )
            log.info(f"Resuming after {saved.inputs:,} inputs.")
            saved.finished, saved.format_version = False, FORMAT_VERSION
            self.progress, self._resumed = saved, True
        elif overwrite:
            return
        elif resume:
            why = f"It has no job to resume, as {record} is missing or damaged."
            outputs.require_empty(storage.path(path), f"{why} {outputs.OR_OVERWRITE}")
        elif saved and saved.inputs and not saved.finished:
            raise UserError(
                f"{path} holds an unfinished job. Add --resume, or --overwrite to start again."
            )
        else:
            outputs.require_empty(storage.path(path))
        if record.exists() and not _read(record):  # It is not a job's, so it may be the user's.
            outputs.require_empty(storage.path(record))

    def _check_content(self, path: Path, saved: Progress) -> str | None:
        """Reads what the job has written, and says how the file differs from that, if it does."""
        self._unsaved += saved.last_chunk.encode(errors="surrogateescape")
        size, block = path.stat().st_size, b"\n"
        if size < saved.output_bytes:
            return "it is shorter"
        with path.open("rb") as file:
            for start in range(0, saved.output_bytes, _BLOCK):
                block = file.read(min(_BLOCK, saved.output_bytes - start))
                self._digest.update(block)
            tail = file.read()
        edited = "it was edited, or saved with other line ends or another encoding"
        if saved.format_version == 1:  # It has no digest, but it counted whole lines.
            if not block.endswith(b"\n"):
                return edited
            if not saved.finished:
                saved.uncounted, tail = tail.decode(errors="surrogateescape"), b""
        elif self._digest.hexdigest() != saved.output_sha256:
            return edited
        if self._unsaved.startswith(tail):
            return None
        return "text was added at its end" if tail.startswith(self._unsaved) else edited


def progress_file(output: str) -> Path:
    return Path(f"{os.path.expanduser(output)}.progress")


def _is_special(output: str) -> bool:
    path = Path(os.path.expanduser(output))
    return (
        path.is_relative_to("/dev/fd")
        or path.parent == Path("/dev")
        or (path.exists() and not path.is_file())
    )


def _read(record: Path) -> Progress | None:
    try:
        fields = storage.read_json(storage.path(record))
        if fields["format_version"] <= FORMAT_VERSION:
            fields["settings"] = {"precision": "float32"} | fields["settings"]  # As format 1 had.
            return Progress(**fields | {"counts": Counter(fields["counts"])})
    except (OSError, ValueError, KeyError, TypeError):
        return None
    raise UserError(f"{record} has format {fields['format_version']}. Upgrade pg-jax.")
