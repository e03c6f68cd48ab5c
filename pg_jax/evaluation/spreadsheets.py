"""Writes CSV that a spreadsheet opens as it is meant."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from etils import epath

from pg_jax import storage

# The start of a formula, or a whole cell that could pass for a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\W_]*\d[\W\d_]*$")


def write(path: epath.Path, rows: Iterable[Sequence[object]]) -> None:
    """Text is quoted, so that no other delimiter can start a cell in its middle."""
    content = io.StringIO()
    csv.writer(content, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    # Excel takes a file for UTF-8 only with a byte-order mark.
    storage.write_whole(path, content.getvalue().encode("utf-8-sig"))


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value
