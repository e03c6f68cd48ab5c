"""Writes CSV that a spreadsheet opens as it is meant."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from etils import epath

from pg_jax import storage

_FORMULA = r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]"
_CONSTANT = r"\s*(true|false|#[\w/]+[!?]?)\s*$"
# The starts of months' names in English, French, German and Spanish.
_MONTHS = "jan|ene|f[eé][bv]|m[aä]r|a[bpv]r|ma[iy]|ju[iln]|aug|ago|aoû|sep|o[ck]t|nov|d[eéi][cz]"
_IN_A_VALUE = rf"[\W\d_]|(?<=\d)[etz年月日]|[ap]m|(?:{_MONTHS})[^\W\d_]{{0,7}}"
_NUMBER_OR_DATE = rf"(?=.*\d)(?:{_IN_A_VALUE})++$"
_NOT_TEXT = re.compile(f"{_FORMULA}|{_CONSTANT}|{_NUMBER_OR_DATE}", re.IGNORECASE)


def write(path: epath.Path, rows: Iterable[Sequence[object]]) -> None:
    """Text is quoted, so that no other delimiter can start a cell in its middle."""
    content = io.StringIO()
    csv.writer(content, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    # Excel takes a file for UTF-8 only with a byte-order mark.
    storage.write_whole(path, content.getvalue().encode("utf-8-sig"))


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value
