"""Every command's `--output` goes through here: it has one writer, and replaces nothing unasked."""

import contextlib
import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from etils import epath

from pg_jax import storage
from pg_jax.errors import StorageError, UserError, first_line
from pg_jax.saved import lock

OR_OVERWRITE = "Choose another --output, or add --overwrite."


@contextlib.contextmanager
def claimed(path: epath.Path) -> Iterator[None]:
    """Keeps other commands from writing this output until the block ends."""
    real = _real(path)
    with contextlib.ExitStack() as stack:
        try:
            with _unwritable_reported(path):
                stack.enter_context(lock.held(real.parent, _scratch_name(real, "lock")))
        except lock.InUseError:
            raise UserError(f"Another job is writing {path}. Let it end first.") from None
        yield


def require_empty(path: epath.Path, remedy: str = OR_OVERWRITE) -> None:
    if path.exists() and (path.is_dir() or path.stat().length):
        raise UserError(f"{path} exists and is not empty. {remedy}")


def opened(path: epath.Path, keep: bool) -> IO[bytes]:
    """A claimed output that grows as its job goes on. It starts empty, unless told to `keep`."""
    with _unwritable_reported(path):
        if storage.is_remote(path):
            return path.open("wb")
        if not keep and os.path.isfile(real := _real(path)) and real.stat().length:
            # A new file takes its place, as a pipe may still be reading the old one into this job.
            with open(real, "ab") as old:
                mode = os.fstat(old.fileno()).st_mode
            real.unlink()
            Path(real).touch(mode)
        return open(path, "ab")


@contextlib.contextmanager
def drafted(
    folder: epath.Path,
    names: Sequence[str] = (),
    overwrite: bool = False,
    remedy: str = OR_OVERWRITE,
    inputs: Sequence[str] = (),
) -> Iterator[epath.Path]:
    """Gives a local folder to write in. If the block ends well, its files move into `folder`.

    `names` are the files that this output may have. With none, it is all of `folder`.
    """
    paths = [folder / name for name in names]
    first = paths[0] if paths else folder / "*"

    def require_free() -> None:
        if not paths and storage.has_other_files(folder, [""]):
            raise UserError(f"{folder} exists and is not empty. {remedy}")
        for path in paths:
            if _real(path) in [_real(storage.path(name)) for name in inputs]:
                raise UserError(f"--output would overwrite the input {path}. Choose another.")
            if path.is_dir() or not overwrite:
                require_empty(path, remedy)

    if folder.exists() and not folder.is_dir():
        raise UserError(f"--output: {folder} exists and is not a folder.")
    with claimed(first), storage.failures_reported(folder), _draft_folder(first) as draft:
        require_free()
        yield draft
        require_free()  # Hours may have passed.
        _publish(draft, folder, paths)


@contextlib.contextmanager
def _unwritable_reported(path: epath.Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not storage.is_failure(error):
            raise
        cause = f"{path} cannot be written: {first_line(error)}."
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageError(f"{cause} Make room, and try again.") from error
        raise UserError(f"--output: {cause}") from error


@contextlib.contextmanager
def _draft_folder(output: epath.Path) -> Iterator[epath.Path]:
    """Beside a local output, where the next job finds and removes one that a kill left behind."""
    if storage.is_remote(output):
        draft = epath.Path(tempfile.mkdtemp())
    else:
        draft = _real(output).with_name(_scratch_name(_real(output), "files"))
        draft.rmtree(missing_ok=True)
        draft.mkdir()
    try:
        yield draft
    finally:
        draft.rmtree(missing_ok=True)


def _publish(draft: epath.Path, folder: epath.Path, paths: Sequence[epath.Path]) -> None:
    """Records go last, as they tell a reader that the rest is there."""
    files = [file for file in Path(draft).rglob("*") if file.is_file()]
    for file in sorted(files, key=lambda file: (file.suffix == ".json", -len(file.parts))):
        target = _real(folder / file.relative_to(draft))
        with open(file, "rb") as source:
            if storage.is_remote(target):
                with target.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 2**24)
                continue
            os.fsync(source.fileno())
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, file)
        shutil.move(file, target)
    written = {folder / file.relative_to(draft) for file in files}
    for path in paths:  # What is left of an earlier output would pass for part of this one.
        if path not in written and path.exists() and not path.is_dir():
            path.unlink()


def _real(path: epath.Path) -> epath.Path:
    return path if storage.is_remote(path) else epath.Path(os.path.realpath(path))


def _scratch_name(output: epath.Path, kind: str) -> str:
    return storage.DRAFT.format(
        f"{hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]}-{kind}"
    )
