"""Reads and writes the rows of CSV, TSV and JSONL files, leaving their values as they are."""

import csv
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import simplejson
from etils import epath

from pg_jax.data import files
from pg_jax.data.formats import Reading, tables
from pg_jax.data.formats.columns import plain
from pg_jax.data.formats.records import json_line
from pg_jax.errors import UserError, nearest

Row = dict[str, Any]

_KINDS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_NAMES_SHOWN = 8

log = logging.getLogger(__name__)


def kind_of(name: str) -> str | None:
    return _KINDS.get(files.suffix(name))


class Table:
    def __init__(self, path: epath.Path, field: str, reading: Reading, option: str = "--field="):
        """The header is the first line that has `field`, in any case, with only titles above it."""
        self.path, self.kind = path, kind_of(path.name)
        self._encoding = files.encoding_of(path, reading.encoding)
        if not self.kind:
            raise UserError(f"{path} must be named .csv, .tsv or .jsonl, with or without .gz.")
        for _ in files.undamaged_lines(path, self._encoding, limit=None):
            pass  # Every cell is written again, so all must be text.
        if self.kind == "jsonl":
            self._table = None
            rows = (row for row in self.rows() if isinstance(row, dict))
            self.columns = list(dict.fromkeys(name for row in rows for name in row))
        else:
            self._table = _table_with(path, field, reading, option)
            if self._table.header.count(field) > 1:
                raise UserError(f"{path} has {field!r} twice. Name each column once.")
            self.columns = _distinct(self._table.header)
        if not self.columns:
            raise UserError(f"{path} has no rows. It needs a header, or a JSON object a line.")
        alike = [name for name in self.columns if plain(name) == plain(field)]
        if not alike:
            raise UserError(_no_such_field(path, field, self.columns, option))
        self.field = field if field in alike else alike[0]
        if self._table and (titles := self._table.titles()):
            log.warning(f"{path}: the {len(titles)} lines above the header are left out.")

    def rows(self) -> Iterator[Row | str]:
        """Each row, or a note for a repeated header. A row that cannot be parsed is refused."""
        if not self._table:
            yield from _json_rows(self.path, self._encoding)
            return
        for _, cells in self._table.records(lose_none=True):
            yield cells if isinstance(cells, str) else dict(zip(self.columns, cells, strict=True))

    def read_back(self, output: epath.Path) -> Iterator[Row]:
        """The rows of a file that `header` and `line` wrote."""
        if not self._table:
            return _json_rows(output, "utf-8")
        quoting: Any = csv.QUOTE_MINIMAL if self._table.quoted else csv.QUOTE_NONE
        lines = files.lines(output, "utf-8", limit=None)
        rows = csv.DictReader(lines, self.columns, delimiter=self._table.delimiter, quoting=quoting)
        return itertools.islice(rows, 1, None)

    def header(self, added: Sequence[str]) -> str:
        """The output is UTF-8, which a spreadsheet recognises only by a byte-order mark."""
        if not self._table:
            return ""
        mark = "" if files.is_plain_utf8(self.path, self._encoding) else "\ufeff"
        names = [*self._table.header, *added]
        return mark + tables.write_row(names, self._table.delimiter, self._table.quoted)

    def line(self, row: Row) -> str:
        if not self._table:
            return json_line(row)
        return tables.write_row(row.values(), self._table.delimiter, self._table.quoted)


def _table_with(path: epath.Path, field: str, reading: Reading, option: str) -> tables.Table:
    def has_field(cells: list[str], _: object = None) -> bool:
        return plain(field) in map(plain, cells)

    head = tables.Head(path, reading, limit=None)
    if table := head.with_header(
        lambda cells, above: tables.are_titles(above, cells) and has_field(cells)
    ):
        return table
    problem = _no_such_field(path, field, head.first_cells() or [""], option)
    if lower := head.with_header(has_field):
        problem += f" If line {lower.header_line} is the header, delete the lines above it."
    raise UserError(problem)


def _no_such_field(path: epath.Path, field: str, names: Sequence[str], option: str) -> str:
    shown = [name[:40] for name in names[:_NAMES_SHOWN]]
    hint = nearest(field, [name[:40] for name in names])
    return (
        f"{path} has no field {field!r}; did you mean {option}{hint!r}? Its fields begin {shown}."
    )


def _distinct(names: Sequence[str]) -> list[str]:
    """A row's keys. Names repeat where a spreadsheet has blank columns as spacers."""
    keys: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        while name in keys:
            name += f" (column {number})"
        keys[name] = None
    return list(keys)


def _json_rows(path: epath.Path, encoding: str) -> Iterator[Row]:
    lines = enumerate(files.lines(path, encoding, limit=None), 1)
    return (_parse(line, f"{path}:{n}") for n, line in lines if line.strip())


def _parse(line: str, place: str) -> Row:
    try:
        row = simplejson.loads(line, use_decimal=True, allow_nan=True)
    except (ValueError, ArithmeticError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise UserError(f"{place}: it is not a JSON object. Mend the line, or delete it.")
    return row
