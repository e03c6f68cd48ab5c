"""Examples from CSV, TSV and manythings files."""

import logging
import re
from collections.abc import Iterator, Sequence

from etils import epath

from pg_jax.data import files
from pg_jax.data.formats import UNSTATED, Found, Reading, Skip, columns
from pg_jax.data.formats.tables import Head, Table, are_titles
from pg_jax.errors import UserError
from pg_jax.text import languages

log = logging.getLogger(__name__)


def read(path: epath.Path, head: Head, reading: Reading, skip: Skip) -> Found | None:
    """Returns the examples, or None if the file has no sign of being a table."""
    chosen = columns.parse_option(reading.columns)
    numbered = [(role, name) for role, name in chosen if name.isdecimal()]
    implied = _implied_languages(path, head)
    named_table = files.suffix(path.name) in (".csv", ".tsv")
    tabbed = any(len(cells) > 1 for cells in head.cells("\t"))
    first = [cell[:30] for cell in next(filter(None, head.cells(head.shape().delimiter)), [])[:8]]

    def kind_of(cells: list[str]) -> str | None:
        return columns.kind_of(columns.roles_of(cells, reading.columns))

    def names_languages(cells: list[str], above: Sequence[list[str]]) -> bool:
        """Words spell languages too, as do "be" and "ser" in a list, or "Ja, so" in prose."""
        if kind_of(cells) != "languages":
            return False
        codes = {code for code, _ in columns.roles_of(cells, reading.columns) or ()}
        alone = all(len(row) < len(cells) for row in above) and codes.issuperset(implied)
        return bool(chosen) or alone

    def names_text(cells: list[str], above: Sequence[list[str]]) -> bool:
        return are_titles(above, cells) and kind_of(cells) == "text"

    found = head.with_header(lambda cells, _: kind_of(cells) in ("pairs", "captions"))
    if named_table or tabbed:
        found = found or head.with_header(names_languages)
    if named_table:
        found = found or head.with_header(names_text)
    if found:
        table, roles = found, columns.roles_of(found.header, reading.columns) or []
    elif numbered and len(numbered) == len(chosen):
        table, roles = head.without_header(), [(role, int(n) - 1) for role, n in numbered]
        if not all(0 <= index < table.width for _, index in roles):
            raise UserError(
                f"{path} has columns 1 to {table.width}. Check {columns.OPTION} or --delimiter."
            )
    elif implied:
        log.info(
            f"{path} has no header, so {first} is read as {' and '.join(implied)}, by its name."
        )
        table, roles = head.without_header(), [(code, i) for i, code in enumerate(implied)]
    elif named_table or tabbed:
        raise UserError(
            f"{path}: no header names its pairs; it begins {first}.\n"
            f"Give {columns.OPTION} by name, as in q1,q2,label, or with no header by number, "
            "as in 1,2 or en=1,es=2."
        )
    else:
        return None
    default = implied or UNSTATED
    header, rows = table.header or [""] * table.width, _whole_rows(table, reading, skip)
    return columns.examples(str(path), header, roles, rows, reading, default, skip)


def manythings_language(name: str) -> str | None:
    """Returns the language that a manythings file pairs with English: es for `spa.txt`."""
    last = re.split(r"[._-]", languages.stem(name))[-1]
    return languages.common(last) if len(last) == 3 and last != "eng" else None


def _implied_languages(path: epath.Path, head: Head) -> list[str]:
    """Returns the languages of a file with two columns of text, if its name tells them."""
    delimiter, width = head.shape()
    credited = width == 3 and any(
        cells[-1].startswith("CC-BY") for cells in head.cells("\t") if cells
    )
    if width != 2 and not credited:
        return []
    if delimiter != "\t" and files.suffix(path.name) != ".csv":
        return []
    if len(named := languages.in_name(path.name)) == 2:
        return named
    other = manythings_language(path.name)
    return ["en", other] if other and files.suffix(path.name) == ".txt" else []


def _whole_rows(table: Table, reading: Reading, skip: Skip) -> Iterator[tuple[int, list[str]]]:
    for number in table.titles():
        skip("it is above the header", number)
    for number, cells in table.records(lose_none=reading.other_columns):
        if isinstance(cells, str):
            skip(cells, number)
        else:
            yield number, cells
