"""Reads and writes the rows of CSV, TSV and JSONL files, leaving their values as they are."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

import simplejson  # Unlike json, it can keep a decimal's digits.
from etils import epath

from pg_jax.data import files
from pg_jax.errors import UserError

Row = dict[str, Any]

_MOST_IN_A_CELL = 2**26
_KINDS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def kind_of(name: str) -> str | None:
    return _KINDS.get(epath.Path(name.lower().removesuffix(".gz")).suffix)


class Table:
    def __init__(self, path: epath.Path):
        self.path, self.kind = path, kind_of(path.name)
        if not self.kind:
            raise UserError(f"{path} must be named .csv, .tsv or .jsonl, with or without .gz.")
        self.columns: list[str] = []
        if self.kind != "jsonl":
            header = next(self._fields(), None)
            self.columns = header or []
            if not self.columns or len(set(self.columns)) < len(self.columns):
                raise UserError(f"{path} must begin with a header that names each column once.")

    def rows(self) -> Iterator[Row | str]:
        """Each row, or what is wrong with it. Blank lines are not rows."""
        if self.kind == "jsonl":
            yield from (_parse(line) for line in files.every_line(self.path) if line.strip())
            return
        rows = self._fields()
        next(rows)
        for fields in rows:
            if fields is None:
                yield "its quotes do not pair up"
            elif len(fields) != len(self.columns):
                yield "it has more or fewer fields than the header"
            else:
                yield dict(zip(self.columns, fields, strict=True))

    def header(self, added: Sequence[str]) -> str:
        names = [*self.columns, *added]
        return "" if self.kind == "jsonl" else self.line({name: name for name in names})

    def line(self, row: Row) -> str:
        if self.kind == "jsonl":
            return json_line(row)
        if self.kind == "tsv":
            return "\t".join(map(str, row.values())) + "\n"
        line = io.StringIO()
        csv.writer(line).writerow(row.values())  # Its own line end makes it quote both \r and \n.
        return line.getvalue().removesuffix("\r\n") + "\n"

    def _fields(self) -> Iterator[list[str] | None]:
        if self.kind == "tsv":
            yield from (line.split("\t") for line in files.every_line(self.path) if line)
            return
        csv.field_size_limit(_MOST_IN_A_CELL)
        reader = csv.reader(files.every_line(self.path, keep_ends=True), strict=True)
        while True:
            first_line = reader.line_num + 1
            try:
                if fields := next(reader):
                    yield fields
            except csv.Error:
                if reader.line_num > first_line:  # It may have swallowed good rows.
                    raise UserError(
                        f"{self.path}:{first_line}: a quote opens here and is never closed "
                        "properly. Mend or remove the row."
                    ) from None
                yield None
            except StopIteration:
                return


def json_line(value: Any) -> str:
    """Readable UTF-8, but with escapes for what is not text or might be taken for a line end."""
    line = (
        simplejson.dumps(value, ensure_ascii=False, allow_nan=True)
        .encode(errors="backslashreplace")
        .decode()
    )
    for character in "\x85\u2028\u2029":
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line + "\n"


def _parse(line: str) -> Row | str:
    try:
        row = simplejson.loads(line, use_decimal=True, allow_nan=True)
    except (ValueError, RecursionError):
        row = None
    return row if isinstance(row, dict) else "it is not a JSON object"
