"""Delimited text as people save it: finds its delimiter, header and quoting, and gives its rows."""

import collections
import csv
import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from etils import epath

from pg_jax.data import files
from pg_jax.data.formats import Reading
from pg_jax.errors import UserError

MAX_LINES_IN_A_ROW = 1000
_HEAD_LINES = 50  # The header must be among these.
_MAX_TITLE_CELLS = 1000  # No header is sought below a wider line, which would be slow.
_VOTES = 100  # This many rows decide whether quotes are quoting or text.
_DELIMITERS = "\t,;|"

Row = tuple[int, list[str], str]  # Its first line's number, its cells, and its raw text.

log = logging.getLogger(__name__)


class Shape(NamedTuple):
    delimiter: str
    width: int


@dataclasses.dataclass(frozen=True)
class Table:
    path: epath.Path
    encoding: str
    delimiter: str
    header: list[str]  # Empty if there is none.
    header_line: int  # From 1; 0 if there is none.
    width: int
    quoted: bool
    limit: int | None = files.MAX_LINE
    one_column: bool = False  # The header has no delimiter, so those in a row are its text.
    _warned: set[str] = dataclasses.field(default_factory=set, init=False)

    def titles(self) -> list[int]:
        """Returns the numbers of the lines above the header that are not blank."""
        above = itertools.islice(self._lines(), max(self.header_line - 1, 0))
        return [n for n, line in enumerate(above, 1) if line.strip(f'{self.delimiter}" \t\r\n')]

    def records(self, lose_none: bool = False) -> Iterator[tuple[int, list[str] | str]]:
        """Yields each row's line, and a cell for each column or else why it is left out.

        With `lose_none`, for a table that is written again, only a repeated header is left out.
        """
        for number, cells, raw in self.rows():
            if "\n" in raw[:-1] and self.width > 1:
                lines = raw.rstrip("\r\n").split("\n")
                if all(line.count(self.delimiter) == self.width - 1 for line in lines):
                    remedy = "give --quoting (config.data.quoting) as none"
                    what = f"{len(lines)} lines are read as one quoted row"
                    self._warn_once(number, what, f"If they are rows of their own, {remedy}.")
            if self.one_column and (len(cells) > 1 or not raw.startswith('"')):
                cells = [raw.rstrip("\r\n")]
            elif self.header and len(cells) < self.width:
                what = f"the row has {len(cells)} of {self.width} cells"
                self._warn_once(number, what, "In such rows, the last ones are taken as empty.")
                cells += [""] * (self.width - len(cells))
            if cells == self.header:
                yield number, "the header is repeated"
            elif len(cells) == self.width:
                yield number, cells
            elif lose_none:
                raise UserError(
                    f"{self.path}:{number}: the row does not part into {self.width} cells. Put a "
                    f"cell that holds {self.delimiter!r} in double quotes, and double those in it."
                )
            else:
                yield number, f"the row does not part into {self.width} cells"

    def rows(self, on_trial: bool = False) -> Iterator[Row]:
        """Yields the rows that are not empty. One that cannot be parsed has the wrong width.

        `on_trial` says that the quotes may yet prove to be text.
        """
        below_header = itertools.islice(enumerate(self._lines(), 1), self.header_line, None)
        (lines,) = itertools.tee(below_header, 1)  # Teeing it again looks ahead, and loses no line.
        csv.field_size_limit(self.limit or files.MAX_COPIED_LINE)
        for number, raw in lines:
            has_quoting = self.quoted and '"' in raw
            if has_quoting and (parsed := self._parse_quoted(number, raw, lines, on_trial)):
                cells, raw = parsed
            else:
                cells = self._without_padding(raw.rstrip("\r\n").split(self.delimiter))
                is_cut_off = len(cells) < self.width and cells[-1].startswith('"')
                if self.quoted and ('""' in raw or is_cut_off):  # It is quoting, and is broken.
                    cells = [raw] * (self.width + 1)
            if cells[0].strip() or "".join(cells).strip():
                yield number, cells, raw

    def _warn_once(self, number: int, what: str, advice: str) -> None:
        if advice not in self._warned:
            self._warned.add(advice)
            log.warning(f"{self.path}:{number}: {what}. {advice}")

    def _lines(self) -> Iterator[str]:
        return files.lines(self.path, self.encoding, self.limit)

    def _without_padding(self, cells: list[str]) -> list[str]:
        """Drops the empty cells with which spreadsheets pad a row."""
        if len(cells) > self.width and not "".join(cells[self.width :]).strip():
            return cells[: self.width]
        return cells

    def _parse_quoted(
        self, number: int, first: str, rest: Iterator[tuple[int, str]], on_trial: bool
    ) -> tuple[list[str], str] | None:
        """Returns a whole row's cells and raw text. If it is broken, `rest` keeps its lines."""
        _, ahead = itertools.tee(rest)
        following = (line for _, line in itertools.islice(ahead, MAX_LINES_IN_A_ROW - 1))
        reader = _reader(itertools.chain([first], following), self.delimiter, first)
        try:
            cells = self._without_padding(next(reader))
        except csv.Error:
            if reader.line_num == MAX_LINES_IN_A_ROW and not on_trial:
                raise UserError(
                    f"{self.path}:{number}: a quote is not closed within {MAX_LINES_IN_A_ROW:,} "
                    "lines. Close it, or give --quoting (config.data.quoting) as none."
                ) from None
            return None
        if reader.line_num == 1:
            return cells, first
        if len(cells) > self.width or (len(cells) < self.width and not self.header):
            return None
        taken = itertools.islice(rest, reader.line_num - 1)
        return cells, first + "".join(line for _, line in taken)


class Head:
    """A file's first lines, from which its table is found."""

    def __init__(self, path: epath.Path, reading: Reading, limit: int | None = files.MAX_LINE):
        self._path, self._quoting, self._limit = path, reading.quoting, limit
        self.encoding = files.encoding_of(path, reading.encoding)
        lines = itertools.islice(files.lines(path, self.encoding, limit), _HEAD_LINES)
        self._lines = [line[: files.MAX_LINE] for line in lines]
        self._split: dict[str, list[list[str]]] = {}
        usual = "," if files.suffix(path.name) == ".csv" else "\t"
        self._delimiters = reading.delimiter or usual + _DELIMITERS.replace(usual, "")
        if not "".join(self._lines).strip() and len(self._lines) < _HEAD_LINES:
            raise UserError(f"{path} is empty.")

    def with_header(
        self, is_header: Callable[[list[str], Sequence[list[str]]], bool]
    ) -> Table | None:
        """Finds the first line that `is_header` accepts, given its cells and those above it."""
        for index, line in enumerate(self._lines):
            present = [delimiter for delimiter in self._delimiters if delimiter in line]
            for delimiter in dict.fromkeys([*present, self._delimiters[0]]):
                *above, cells = self.cells(delimiter)[: index + 1]
                if cells and is_header(cells, above):
                    table = self._table(delimiter, cells, index + 1, len(cells), line)
                    return _with_unnamed_columns(table, line)
            if max(map(line.count, self._delimiters)) > _MAX_TITLE_CELLS:
                break
        return None

    def without_header(self) -> Table:
        delimiter, width = self.shape()
        return self._table(delimiter, [], 0, width, "")

    def shape(self) -> Shape:
        """Takes the first delimiter that cuts most lines into the same number of cells."""
        for delimiter in self._delimiters:
            widths = collections.Counter(len(cells) for cells in self.cells(delimiter) if cells)
            for width, count in widths.most_common(1):
                if width > 1 and 2 * count > widths.total():
                    return Shape(delimiter, width)
        return Shape(self._delimiters[0], 1)

    def cells(self, delimiter: str) -> list[list[str]]:
        """Splits each line by itself into cells, and drops the empty ones at its end."""
        if delimiter not in self._split:
            self._split[delimiter] = [_cells(line, delimiter) for line in self._lines]
        return self._split[delimiter]

    def first_cells(self) -> list[str]:
        """Returns those of the first line that is as wide as most, or wider."""
        delimiter, width = self.shape()
        return next((cells for cells in self.cells(delimiter) if len(cells) >= width), [])

    def _table(self, delimiter: str, header: list[str], line: int, width: int, raw: str) -> Table:
        table = Table(self._path, self.encoding, delimiter, header, line, width, True, self._limit)
        if self._quoting == "auto" and (delimiter != "\t" or '"' in raw):
            return table
        quoted = _is_quoted(table) if self._quoting == "auto" else self._quoting == "csv"
        return dataclasses.replace(table, quoted=quoted)


def are_titles(above: Sequence[list[str]], header: list[str]) -> bool:
    """Returns whether the lines above a header cannot be a table of which it is only a row.

    They are all narrower, but for at most one, which an empty line sets apart. Two that have
    the same few cells are a table, in which a row with a stray comma is wider.
    """
    widths = [len(cells) for cells in above if len(cells) > 1]
    if len(set(widths)) < len(widths):
        return False
    as_wide = sum(len(cells) >= len(header) for cells in above)
    return not as_wide or (as_wide == 1 and not above[-1])


def write_row(cells: Iterable[object], delimiter: str, quoted: bool = True) -> str:
    texts = list(map(str, cells))
    if quoted:
        special = re.compile(f'["\r\n{re.escape(delimiter)}]')
        texts = ['"' + t.replace('"', '""') + '"' if special.search(t) else t for t in texts]
    return delimiter.join(texts) + "\n"


def _reader(lines: Iterable[str], delimiter: str, first: str) -> Any:
    spaced = delimiter != "\t" and f'{delimiter} "' in first
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells: list[str] = next(_reader([line], delimiter, line), [])
    except csv.Error:
        cells = line.rstrip("\r\n").split(delimiter)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _with_unnamed_columns(table: Table, header_line: str) -> Table:
    """Empty cells at a header's end are padding, unless a row has something below them."""
    delimiter = table.delimiter
    if delimiter not in header_line:
        return dataclasses.replace(table, one_column=table.quoted and delimiter != "\t")
    padding = re.split(f'[^\\s"{re.escape(delimiter)}]', header_line)[-1].count(delimiter)
    padded = dataclasses.replace(table, width=table.width + padding)
    width = table.width
    for _, cells, _ in padded.rows() if padding else ():
        if len(cells) == padded.width:
            width = max([width, *(i for i, cell in enumerate(cells, 1) if cell.strip())])
    header = table.header + [""] * (width - table.width)
    return dataclasses.replace(table, header=header, width=width)


def _is_quoted(table: Table) -> bool:
    """TSV comes both ways. A writer that quotes does so to every cell that has a quote."""
    cell = r'(?:"(?:[^"]++|"")*+"|[^"\t\r\n]*+)'
    well_formed = re.compile(rf"{cell}(?:\t{cell})*+[\r\n]*")
    votes, doubtful = collections.Counter[bool](), None
    if not any('"' in line for line in table._lines()):  # Several times as fast as parsing.
        return False
    for number, _, raw in table.rows(on_trial=True):
        if '"' not in raw:
            continue
        doubtful = doubtful or number
        as_bare = (
            table._without_padding(line.split("\t")) for line in raw.rstrip("\r\n").split("\n")
        )
        if not well_formed.fullmatch(raw):
            votes[False] += 1
        elif '""' in raw or any(len(cells) != table.width for cells in as_bare):
            votes[True] += 1
        if votes.total() == _VOTES:
            break
    if doubtful and max(votes[True], votes[False]) <= 2 * min(votes[True], votes[False]):
        raise UserError(
            f"{table.path}:{doubtful}: its quotes may be quoting, or part of the text. "
            "Give --quoting (config.data.quoting) as csv for the first, or none for the second."
        )
    return votes[True] > votes[False]
