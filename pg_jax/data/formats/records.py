"""Examples from JSON lines, a JSON list of objects, or COCO's captions."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import simplejson  # Unlike json, it can keep a decimal's digits.
from etils import epath

from pg_jax.data import files
from pg_jax.data.formats import UNSTATED, Found, Reading, Skip, columns
from pg_jax.errors import UserError

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_DOCUMENT = 250_000_000  # Characters. Unlike JSON lines, a document is read whole.


class _Decimal(simplejson.RawJSON):
    """A number that keeps its digits, both as a cell and inside a list that is written again."""

    def __str__(self) -> str:
        return self.encoded_json


# NaN is read as an empty cell.
_loads = json.JSONDecoder(parse_float=_Decimal, parse_constant=lambda _: None).decode

Records = Iterable[tuple[int, Any]]


def read(path: epath.Path, reading: Reading, skip: Skip) -> Found:
    records = load(path, files.encoding_of(path, reading.encoding))
    return examples(str(path), records, reading, UNSTATED, skip)


def load(path: epath.Path, encoding: str) -> Records:
    """Returns the records, numbered by line or by place. A line that is not JSON gives None."""
    with files.opened(path) as stream:
        start = stream.read(4096).decode(encoding or "utf-8", "ignore").lstrip("\ufeff \t\r\n")
    may_be_one = files.suffix(path.name) == ".json" or start.startswith("[")
    if may_be_one and (whole := _document(path, encoding)) is not None:
        if isinstance(whole, dict):
            whole = whole.get("annotations", [whole])
        return enumerate(whole if isinstance(whole, list) else [whole], 1)
    lines = enumerate(files.lines(path, encoding), 1)
    return ((number, _parse(line)) for number, line in lines if line.strip())


def examples(
    name: str, records: Records, reading: Reading, default: Sequence[str], skip: Skip
) -> Found:
    """Reads records as a table, whose columns are the keys that any of the first ones has."""
    objects, option = _objects(name, records, reading, skip), reading.columns
    first = list(itertools.islice(objects, 1000))
    if not first:
        raise UserError(
            f"{name} holds no record. It needs a JSON object a line, or a list of them."
        )
    keys = list(dict.fromkeys(key for _, record in first for key in record))
    if not (roles := columns.roles_of(keys, option)):
        raise UserError(
            f"{name}: no keys name its pairs; they are {keys[:10]}. "
            f"Give {columns.OPTION}, as in q1,q2."
        )

    def rows() -> Iterator[tuple[int, list[str]]]:
        known = set(keys)
        for number, record in itertools.chain(first, objects):
            if late := record.keys() - known:
                if reading.other_columns or columns.roles_of([*keys, *late], option) != roles:
                    raise UserError(
                        f"{name}:{number}: the keys {sorted(late)} are not in the first "
                        f"{len(first):,} records. Give every record the same keys."
                    )
                known |= late
            values = [record.get(key) for key in keys]
            if any(isinstance(values[index], list | dict) for _, index in roles):
                skip("a value is a list or an object", number)
            else:
                yield number, list(map(_cell, values))

    return columns.examples(name, keys, roles, rows(), reading, default, skip)


def _cell(value: Any) -> str:
    """Returns a value as a table holds it. A list or an object is JSON."""
    if isinstance(value, list | dict):
        return json_line(value).rstrip()
    return "" if value is None else str(value)


def json_line(value: Any) -> str:
    """Returns a line of JSON that escapes only non-text and what might pass for a line end."""
    line = (
        simplejson.dumps(value, ensure_ascii=False, allow_nan=True)
        .encode(errors="backslashreplace")
        .decode()
    )
    for character in "\x85\u2028\u2029":
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line + "\n"


def _objects(
    name: str, records: Records, reading: Reading, skip: Skip
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, record in records:
        if not isinstance(record, dict):
            if reading.other_columns:  # The records are to be written again.
                raise UserError(f"{name}:{number}: it is not a JSON object. Mend or delete it.")
            skip("it is not a JSON object", number)
        elif isinstance(record.get("translation"), dict):  # As Hugging Face exports WMT.
            yield number, record["translation"]
        else:
            yield number, record


def _document(path: epath.Path, encoding: str) -> Any:
    """Parses the file whole. Returns None if it is JSON lines, as many named .json are."""
    lines = files.lines(path, encoding, MAX_DOCUMENT)
    start = list(itertools.islice(filter(str.strip, lines), 2))
    if len(start) == 2 and isinstance(_parse(start[0]), dict):
        return None
    text, size = [], 0
    for line in files.lines(path, encoding, MAX_DOCUMENT):
        text.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise UserError(f"{path} is over {MAX_DOCUMENT:,} characters. Save it as JSON lines.")
    try:
        return _loads("".join(text))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}.") from None


def _parse(line: str) -> Any:
    try:
        return _loads(line)
    except (ValueError, RecursionError):
        return None
