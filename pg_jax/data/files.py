"""Finds files, and turns their bytes into lines of text."""

import bz2
import codecs
import contextlib
import functools
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath

from pg_jax import storage
from pg_jax.errors import UserError

MAX_LINE = 1_000_000  # Characters.
MAX_COPIED_LINE = 20_000_000  # Where a line that is too long to work on is still passed along.
ENCODING_OPTION = "--encoding (config.data.encoding)"
_BLOCK = 2**16
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_MAX_COMMAS_IN_A_NAME = 8
_UNPACKERS: dict[bytes, Any] = {  # By a pattern for their first bytes.
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    rb"(?s).{257}ustar[\0 ][ 0][\x000]": "a tar archive. Unpack it",
    b"|".join([rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a", *_UNPACKERS]): "compressed. Unpack it",
    rb"PAR1\x15": "a Parquet file. Save it as CSV or JSON lines",
}
_SHIPPED = {
    "sample:paraphrases": Path(__file__).with_name("paraphrases.tsv"),
    "sample:english": Path(__file__).with_name("english") / "*.tsv",
    "sample:long_english": Path(__file__).with_name("long_english") / "*.tsv",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class MissingError(UserError):
    pass


def expand(spec: str) -> list[epath.Path]:
    """Returns the files that comma-separated names and globs stand for. A name may hold commas."""
    if "," in spec and not storage.is_remote(spec) and os.path.isfile(storage.path(spec)):
        return [storage.path(spec)]
    paths, pieces = [], spec.split(",")
    while pieces:
        matches, used = _first_name(pieces) if pieces[0].strip() else ([], 1)
        paths += matches
        del pieces[:used]
    return list(dict.fromkeys(paths))


def suffix(name: str) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix


def is_rereadable(path: epath.Path) -> bool:
    """Returns False for a pipe, such as the shell's `<(...)`."""
    return storage.is_remote(path) or Path(path).is_file()


@contextlib.contextmanager
def opened(path: epath.Path) -> Iterator[Any]:
    """Opens a file for its bytes, and unpacks them if they are gzip, bzip2 or xz."""
    try:
        with path.open("rb") as file:
            stream: Any = io.BufferedReader(file, 2**20)
            head = stream.peek(_BLOCK)
            for start, unpack in _UNPACKERS.items():
                stream = unpack(stream) if re.match(start, head) else stream
            _refuse_archive(stream.peek(_BLOCK), str(path))
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read: {reason}.") from error


def encoding_of(path: epath.Path, given: str = "") -> str:
    """Returns the encoding that a byte-order mark or `given` states. It is empty if neither does.

    One option serves all of a command's files, so it does not apply to one that is valid UTF-8.
    """
    try:
        "".encode(given or "utf-8")
    except (LookupError, UnicodeError):
        raise UserError(f"{ENCODING_OPTION} is {given!r}, which is no encoding.") from None
    if not is_rereadable(path):
        return given
    with opened(path) as stream:
        if marked := _encoding_by_mark(stream.peek(4)):
            return marked
        return "utf-8" if given and _is_utf8(stream) else given


def lines(path: epath.Path, encoding: str, limit: int | None = MAX_LINE) -> Iterator[str]:
    """Yields lines with their ends. With no `encoding`, a file that is not UTF-8 is refused.

    With one, bytes that do not fit it are damage, and become surrogates: see `is_text`.
    A `limit` of None stands for `MAX_COPIED_LINE`.
    """
    with opened(path) as stream:
        yield from lines_of(stream, str(path), encoding, limit)


def undamaged_lines(path: epath.Path, encoding: str, limit: int | None = MAX_LINE) -> Iterator[str]:
    """Like `lines`, for a reader that cannot leave a line out."""
    for number, line in enumerate(lines(path, encoding, limit), 1):
        if not is_text(line):
            raise undecodable(f"{path}:{number}", encoding)
        yield line


def undecodable(place: str, encoding: str) -> UserError:
    return UserError(
        f"{place}: its bytes are not {encoding or 'UTF-8'} text. Give {ENCODING_OPTION}, as in "
        "cp1252, cp1250, gbk or utf-16-le. If the file mixes encodings, mend it first."
    )


def lines_of(stream: IO[bytes], name: str, encoding: str, limit: int | None) -> Iterator[str]:
    head = stream.peek(_BLOCK) if hasattr(stream, "peek") else b""
    _refuse_archive(head, name)
    limit, encoding = limit or MAX_COPIED_LINE, _encoding_by_mark(head) or encoding
    if not encoding and head.count(0) > len(head) // 50:  # UTF-16 can be valid as UTF-8.
        raise undecodable(name, encoding)
    # A lone carriage return ends lines only in a file where most do. Corpora have stray ones.
    ends = head.replace(b"\0", b"")[:-1]
    end = "\r" if len(re.findall(rb"\r(?=[^\r\n])", ends)) > head.count(b"\n") else "\n"
    try:
        text = io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape", end)
    except LookupError:
        raise UserError(f"{ENCODING_OPTION} is {encoding!r}, which is no encoding.") from None
    try:
        read = functools.partial(text.readline, limit + 1)
        for number, line in enumerate(iter(read, ""), 1):
            if len(line) > limit:
                raise UserError(
                    f"{name}:{number}: the line is over {limit:,} characters. Split it."
                )
            if not encoding and not is_text(line):
                raise undecodable(f"{name}:{number}", encoding)
            yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise undecodable(name, encoding) from None
    finally:
        with contextlib.suppress(ValueError):
            text.detach()


def is_plain_utf8(path: epath.Path, encoding: str) -> bool:
    """Returns whether a file in this encoding is UTF-8 with no byte-order mark."""
    with opened(path) as stream:
        return encoding in ("", "utf-8") and not _encoding_by_mark(stream.read(4))


def is_text(decoded: str) -> bool:
    """Returns whether all of its bytes could be decoded."""
    return decoded.isascii() or not _SURROGATE.search(decoded)


def _refuse_archive(head: bytes, name: str) -> None:
    for start, what in _NOT_TEXT.items():
        if re.match(start, head):
            raise UserError(f"{name} is not plain text, but {what}.")


def _encoding_by_mark(head: bytes) -> str:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), "")


def _is_utf8(stream: IO[bytes]) -> bool:
    blocks = iter(functools.partial(stream.read, _BLOCK), b"")
    try:
        return all("\0" not in text for text in codecs.iterdecode(blocks, "utf-8"))
    except UnicodeError:
        return False


def _first_name(pieces: list[str]) -> tuple[list[epath.Path], int]:
    """Returns the files of the fewest leading pieces that name any, and how many pieces that is."""
    for count, piece in enumerate(pieces[: _MAX_COMMAS_IN_A_NAME + 1], 1):
        if count > 1 and storage.is_remote(piece):
            break
        pattern = ",".join(pieces[:count]).strip()
        path = storage.path(_SHIPPED.get(pattern, pattern))
        if not path.is_dir() and (matches := [path] if path.exists() else _glob(path)):
            return matches, count
    if (path := storage.path(first := pieces[0].strip())).is_dir():
        raise UserError(f"{first} is a folder. Name its files, as in '{path}/*.tsv'.")
    raise MissingError(f"No file matches {first}.")


def _glob(pattern: epath.Path) -> list[epath.Path]:
    if "**" in str(pattern):
        raise UserError(
            f"{pattern}: ** is not supported. Give each depth, as in a/*.tsv,a/*/*.tsv."
        )
    fixed = next(folder for folder in pattern.parents if not re.search(r"[*?[]", str(folder)))
    relative = "/".join(pattern.parts[len(fixed.parts) :])
    return sorted(path for path in fixed.glob(relative) if not path.is_dir())
