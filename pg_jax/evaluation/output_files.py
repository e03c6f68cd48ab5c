"""Reads line-aligned files of inputs, references and any system's outputs."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pg_jax import storage
from pg_jax.data import files
from pg_jax.data.formats import Reading
from pg_jax.errors import UserError
from pg_jax.evaluation import systems
from pg_jax.evaluation.systems import Case, System
from pg_jax.paraphrasing.documents.tables import Table, kind_of

_BLANK_RECORD = re.compile(r'\{"text": " *",')  # What `generate` writes for a blank line.


def read(
    source: str,
    references: Sequence[str],
    hypotheses: Sequence[str],
    n: int = 1,
    encoding: str = "",
) -> tuple[list[Case], list[System]]:
    """A system is one name, which may list files or be a glob: one file for each sample."""
    if not 1 <= n <= systems.MAX_SAMPLES:
        raise UserError(f"--n is {n}, but must be from 1 to {systems.MAX_SAMPLES}.")
    systems.require_distinct(hypotheses, "--hypothesis")
    sources = _without_blank_end(list(_texts(source, encoding)), 1)
    if "" in sources:
        raise UserError(f"{source}:{sources.index('') + 1}: an input is empty. Remove it from all.")

    def aligned(name: str, rows: list[Any], each: int = 1) -> list[list[Any]]:
        needed = each * len(sources)
        if len(rows := _without_blank_end(rows, needed)) != needed:
            times = len(rows) // len(sources) if not len(rows) % len(sources) else 0
            several = times and name not in reference_files
            hint = f" If it has {times} lines an input, give --n={times}." if several else ""
            raise UserError(
                f"{name}:{min(len(rows), needed) + 1}: it has {len(rows):,} lines, but the "
                f"{len(sources):,} of {source} need {needed:,}.{hint}"
            )
        return [rows[start : start + each] for start in range(0, needed, each)]

    def samples(name: str) -> list[list[str]]:
        if kind_of(name) == "jsonl":
            lines = [(place, line) for place, line in _lines(name, encoding) if line.strip()]
            while len(lines) > len(sources) and _BLANK_RECORD.match(lines[-1][1]):
                lines.pop()
            records = aligned(name, lines)
            return [_record(text, *row) for (row,), text in zip(records, sources, strict=True)]
        return aligned(name, list(_texts(name, encoding)), n)

    reference_files = [name for spec in references for name in _expand(spec)]
    columns = [aligned(name, list(_texts(name, encoding))) for name in reference_files]
    cases = []
    for number, (text, *given) in enumerate(zip(sources, *columns, strict=True), 1):
        cases.append(Case(text, tuple(reference for (reference,) in given if reference)))
        if given and not cases[-1].references:
            raise UserError(f"{reference_files[0]}:{number}: this input has no reference.")
    found = []
    for spec in hypotheses:
        rows = zip(*map(samples, _expand(spec)), strict=True)
        found.append(System(spec, [[text for part in row for text in part] for row in rows]))
        if max(map(len, found[-1].samples)) > systems.MAX_SAMPLES:
            raise UserError(f"{spec} has over {systems.MAX_SAMPLES} samples for an input.")
    return cases, found


def _without_blank_end(rows: list[Any], needed: int) -> list[Any]:
    """A blank line among those that are needed is an empty text, and stays."""
    while len(rows) > needed and not rows[-1]:
        rows.pop()
    return rows


def _expand(spec: str) -> list[str]:
    return [spec] if _is_column(spec) else list(map(str, files.expand(spec)))


def _is_column(name: str) -> bool:
    """Returns whether it is like `test.csv:question1`."""
    return bool(kind_of(name.rpartition(":")[0])) and not storage.path(name).exists()


def _cells(name: str, encoding: str) -> Iterator[tuple[str, str]]:
    """Each cell of a table's column, after its place."""
    file, _, column = name.rpartition(":")
    table, number = Table(storage.path(file), column, Reading(encoding=encoding), "the column "), 0
    for number, row in enumerate(table.rows(), 1):
        place = f"{file}, row {number}"
        if isinstance(row, str):
            raise UserError(f"{place}: {row}. Mend it, as the rows must stay aligned.")
        if not isinstance(text := row.get(table.field) or "", str):
            raise UserError(f"{place}: {column} is not text.")
        yield place, text
    if not number:
        raise UserError(f"{file} has no rows.")


def _lines(name: str, encoding: str) -> Iterator[tuple[str, str]]:
    """Each line, after its place."""
    path, number = storage.path(name), 0
    if not path.exists() or path.is_dir():
        raise UserError(f"There is no file {name}.")
    encoding = files.encoding_of(path, encoding)
    for number, line in enumerate(files.undamaged_lines(path, encoding), 1):
        yield f"{name}:{number}", line
    if not number:
        raise UserError(f"{name}:1: the file is empty.")


def _texts(name: str, encoding: str) -> Iterator[str]:
    read = _cells if _is_column(name) else _lines
    return (_tidy(text, place) for place, text in read(name, encoding))


def _tidy(text: str, place: str) -> str:
    systems.require_within_limit(text := " ".join(text.split()), place)
    if not files.is_text(text):
        raise UserError(f"{place}: a text holds half of a character.")
    return text


def _record(source: str, place: str, line: str) -> list[str]:
    """As `pg-jax generate --format=jsonl` writes it, or with plain strings as paraphrases."""
    try:
        record = json.loads(line)
        given, outputs = record.get("text", source), record["paraphrases"]
        texts = [output if isinstance(output, str) else output["text"] for output in outputs]
        if not isinstance(outputs, list) or not all(isinstance(t, str) for t in (given, *texts)):
            raise TypeError
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(
            f'{place}: a line must be like {{"text": "...", "paraphrases": ["...", "..."]}}.'
        ) from None
    if _tidy(given, place) != source:
        raise UserError(f"{place}: its text is not that line of --source. Check the order.")
    return [_tidy(text, place) for text in texts] or [""]
