"""Finds files, and reads their lines, gzipped or not."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath

from pg_jax import storage
from pg_jax.config import split_list
from pg_jax.errors import UserError

MAX_LINE_BYTES = 1_000_000
_SHIPPED = {"sample:paraphrases": Path(__file__).with_name("paraphrases.tsv")}


def expand(spec: str) -> list[epath.Path]:
    """The files that comma-separated names and globs stand for."""
    paths = []
    for pattern in split_list(spec):
        path = storage.path(_SHIPPED.get(pattern, pattern))
        if path.is_dir():
            raise UserError(f"{pattern} is a folder. Name its files, as in '{path}/*.tsv'.")
        matches = [path] if path.exists() else _glob(path)
        if not matches:
            raise UserError(f"No file matches {pattern}.")
        paths += matches
    return list(dict.fromkeys(paths))


def read_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    """Numbered UTF-8 lines, without their ends. A bad line is an error."""
    with _open(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise UserError(
                    f"{path}:{number}: the line is over {MAX_LINE_BYTES:,} bytes. Split it."
                )
            try:
                yield number, line.decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError:
                raise UserError(
                    f"{path}:{number}: this is not UTF-8. Save the file as UTF-8."
                ) from None


def every_line(path: epath.Path, keep_ends: bool = False) -> Iterator[str]:
    with _open(path) as stream:
        yield from every_line_of(stream, str(path), keep_ends)


def every_line_of(stream: IO[bytes], name: str, keep_ends: bool = False) -> Iterator[str]:
    """For jobs that a bad line must not stop. Bytes that are not UTF-8 become surrogates."""
    for number, line in enumerate(stream):
        if number == 0 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UserError(f"{name} is UTF-16. Save it as UTF-8.")
        text = line.decode("utf-8" if number else "utf-8-sig", errors="surrogateescape")
        yield text if keep_ends else text.rstrip("\r\n")


@contextlib.contextmanager
def _open(path: epath.Path) -> Iterator[Any]:
    try:
        with contextlib.ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb"))
            if storage.is_remote(path):  # Its own `readline` takes no limit.
                file = io.BufferedReader(file, 2**20)
            yield stack.enter_context(gzip.open(file)) if path.suffix.lower() == ".gz" else file
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read: {reason}.") from error


def _glob(pattern: epath.Path) -> list[epath.Path]:
    if "**" in str(pattern):
        raise UserError(
            f"{pattern}: ** is not supported. Give each depth, as in a/*.tsv,a/*/*.tsv."
        )
    fixed = next(folder for folder in pattern.parents if not re.search(r"[*?[]", str(folder)))
    relative = "/".join(pattern.parts[len(fixed.parts) :])
    return sorted(path for path in fixed.glob(relative) if not path.is_dir())
