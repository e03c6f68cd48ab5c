"""Reads TSV and plain text, gzipped or not, into examples."""

import contextlib
import gzip
import hashlib
import itertools
import logging
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from etils import epath

from pg_jax.config import split_list
from pg_jax.data import toy
from pg_jax.data.examples import POSITIVE, Example
from pg_jax.errors import UserError

MAX_LINE_BYTES = 1_000_000
LANGUAGE = re.compile(r"[a-z]{2,3}([-_][A-Za-z]{2,4})?")
_SIDES = ("source", "target")
# These would otherwise pass for language codes.
_COLUMN_ALIASES = {"src": "source", "tgt": "target", "trg": "target"}

log = logging.getLogger(__name__)


def read_pairs(spec: str, default_language: str) -> Iterator[Example]:
    """Reads comma-separated TSV files or globs, or the built-in toy corpus."""
    if spec == toy.NAME:
        yield from toy.translations()
        return
    for path in _expand(spec):
        yield from _read_tsv(path, _language_in_name(path) or default_language)


def read_text(spec: str, default_language: str) -> Iterator[Example]:
    """Reads comma-separated text files or globs, one sentence a line."""
    for path in _expand(spec):
        language = _language_in_name(path) or default_language
        for _, line in read_lines(path):
            if sentence := " ".join(line.split()):
                yield Example("", sentence, language, language)


def read_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as file, contextlib.ExitStack() as stack:
            stream: Any = stack.enter_context(gzip.open(file)) if path.suffix == ".gz" else file
            yield from decode_lines(stream, str(path))
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read: {reason}.") from error


def decode_lines(stream: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    """Numbered UTF-8 lines, without their ends."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise UserError(
                f"{name}:{number}: the line is over {MAX_LINE_BYTES:,} bytes. Split it."
            )
        try:
            yield number, line.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise UserError(
                f"{name}:{number}: this is not UTF-8. Save the file as UTF-8."
            ) from None


def fingerprint(spec: str) -> str:
    """A digest of the files' contents, to notice when they change."""
    digest = hashlib.sha256()
    for path in [] if spec == toy.NAME else _expand(spec):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _expand(spec: str) -> list[epath.Path]:
    paths = []
    for pattern in split_list(spec):
        path = epath.Path(pattern).expanduser()
        if path.is_dir():
            raise UserError(f"{pattern} is a folder. Name its files, as in '{path}/*.tsv'.")
        matches = [path] if path.exists() else _glob(path)
        if not matches:
            raise UserError(f"No file matches {pattern}.")
        paths += matches
    return list(dict.fromkeys(paths))


def _glob(pattern: epath.Path) -> list[epath.Path]:
    fixed = next(folder for folder in pattern.parents if not re.search(r"[*?[]", str(folder)))
    relative = "/".join(pattern.parts[len(fixed.parts) :]).replace("**", "*")
    return sorted(path for path in fixed.glob(relative) if not path.is_dir())


def _language_in_name(path: epath.Path) -> str | None:
    """The `es` of `news.es.txt.gz` or `news.es`."""
    match = re.search(r"\.([a-z]{2})(\.(txt|tsv))?$", path.name.removesuffix(".gz"))
    return match[1] if match else None


def _read_tsv(path: epath.Path, language: str) -> Iterator[Example]:
    lines = ((number, line) for number, line in read_lines(path) if line.strip())
    number, header = next(lines, (0, ""))
    if not header:
        raise UserError(f"{path} is empty.")
    names = [_COLUMN_ALIASES.get(name.strip(), name.strip()) for name in header.split("\t")]
    columns = _text_columns(names)
    if not columns:
        raise UserError(
            f"{path}:{number}: the header must name tab-separated columns, either languages "
            f"(en, es) or source and target, but reads {header[:60]!r}. "
            "Plain text goes in config.data.monolingual."
        )
    incomplete = []
    for number, line in lines:
        fields = [" ".join(field.split()) for field in line.split("\t")]
        if len(fields) != len(names):
            raise UserError(
                f"{path}:{number}: {len(fields)} tab-separated fields, "
                f"but the header has {len(names)}. Mend or remove the line."
            )
        row = dict(zip(names, fields, strict=True))
        present = [
            (fields[i], row.get(f"{names[i]}_lang", language) if names[i] in _SIDES else names[i])
            for i in columns
            if fields[i]
        ]
        for _, lang in present:
            if not LANGUAGE.fullmatch(lang):
                raise UserError(f"{path}:{number}: {lang!r} is not a language code such as en.")
        if len(present) < 2:
            incomplete.append(number)
        for (source, source_lang), (target, target_lang) in itertools.combinations(present, 2):
            yield Example(source, target, source_lang, target_lang, row.get("label", POSITIVE))
    if incomplete:
        first = ", ".join(map(str, incomplete[:5]))
        log.warning(f"{path}: skipped {len(incomplete):,} rows with an empty side (line {first}).")


def _text_columns(names: list[str]) -> list[int]:
    """Where the sentences are, or nothing if the header is not one that we know."""
    if all(side in names for side in _SIDES):
        return [names.index(side) for side in _SIDES]
    if len(names) >= 2 and all(LANGUAGE.fullmatch(name) for name in names):
        return list(range(len(names)))
    return []
