"""Paths that may be local or on `gs://`."""

import contextlib
import fnmatch
import functools
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from etils import epath
from etils.epath import gpath

from pg_jax.errors import StorageError, UserError, first_line

DRAFT = "pg-jax-draft-{}.tmp"
_MAX_DEPTH = 32


def path(name: str | os.PathLike[str]) -> epath.Path:
    if is_remote(name):
        _reach_buckets_through_gcsfs()
    return epath.Path(name).expanduser()


@functools.cache
def _reach_buckets_through_gcsfs() -> None:
    """etils would take TensorFlow, which is slow to import and whose files are not streams."""
    import fsspec.config

    os.environ["EPATH_USE_TF"] = "0"
    # etils reads that once, at the first use of any path, even a local one or the caller's own.
    gpath._is_tf_installed.cache_clear()
    # Other hosts write to the same folders, so a remembered listing goes stale.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False


def is_remote(name: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(name)


def write_whole(file: epath.Path, content: bytes) -> None:
    """After a crash the file is the old one or the new one, never a part of either."""
    if is_remote(file):
        file.write_bytes(content)  # An object appears only once it is complete.
        return
    draft = file.with_name(DRAFT.format(uuid.uuid4().hex))
    try:
        with open(draft, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write_json(file: epath.Path, value: Any) -> None:
    write_whole(file, (json.dumps(value, indent=2) + "\n").encode())


def read_json(file: epath.Path) -> Any:
    """Raises a ValueError for what is not JSON, or is too deep for code that walks it."""
    with contextlib.suppress(RecursionError):
        level = [value := json.loads(file.read_bytes())]
        for _ in range(_MAX_DEPTH):
            lists = (list(x.values()) if isinstance(x, dict) else x for x in level)
            level = [inner for x in lists if isinstance(x, list) for inner in x]
        if not level:
            return value
    raise ValueError(f"it is nested over {_MAX_DEPTH} deep")


def read_record(file: epath.Path, newest_version: int, fields: Iterable[str]) -> dict[str, Any]:
    """Reads a JSON file of ours, which must have these fields and a version that we can read."""
    try:
        record = read_json(file)
        version = record["format_version"]
        readable = version <= newest_version
        whole = all(field in record for field in fields)
    except (ValueError, KeyError, TypeError):
        readable, whole = True, False
    if not readable:
        raise UserError(
            f"{file.parent} has format {version}, but this pg-jax reads up to "
            f"{newest_version}. Upgrade pg-jax."
        )
    if not whole:
        raise UserError(f"{file} is damaged, or was not written by pg-jax.")
    return record


@contextlib.contextmanager
def local_copy(file: epath.Path) -> Iterator[str]:
    """A local file's own name, or that of a temporary copy of a remote one."""
    if not is_remote(file):
        yield os.fspath(file)
        return
    with file.open("rb") as remote, tempfile.NamedTemporaryFile() as local:
        shutil.copyfileobj(remote, local, 2**24)
        local.flush()
        yield local.name


def matching(folder: epath.Path, pattern: str) -> list[epath.Path]:
    """Unlike `folder.glob`, it takes a `[`, `*` or `?` in the folder's own path as it is."""
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(file for file in files if fnmatch.fnmatchcase(file.name, pattern))


def has_other_files(folder: epath.Path, ours: Sequence[str]) -> bool:
    """Whether it holds anything but files of these names, and drafts that a crash left."""
    names = (file.name for file in matching(folder, "*"))
    return any(name not in ours and not fnmatch.fnmatch(name, DRAFT.format("*")) for name in names)


def is_failure(error: BaseException) -> bool:
    from_a_bucket = type(error).__module__.startswith(("gcsfs", "google.", "aiohttp"))
    return from_a_bucket or isinstance(error, OSError)


@contextlib.contextmanager
def failures_reported(folder: epath.Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_failure(error):
            raise
        raise StorageError(
            f"{folder} cannot be read or written: {first_line(error)}.\n"
            "Check its free space and permissions, then run the same command again."
        ) from error
