"""Slots as character offsets: `{"start": 19, "end": 24, "label": "city"}` or `[19, 24, "city"]`."""

import ast
import re
import warnings
from collections.abc import Callable
from typing import Any

import simplejson

from pg_jax.paraphrasing.documents.slots.alignment import Alignment, Slot, SlotError, trimmed

_BOUNDS = (
    ("start", "end"),
    ("start", "exclusive_end"),
    ("begin", "end"),
    ("start_char", "end_char"),
    ("start_offset", "end_offset"),
)
_STRING = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}" for quote in "'\"")
_NUMPY_STRINGS = re.compile(rf"\[(?:(?:{_STRING})\s++)++(?:{_STRING})\]")
_MOST_CHARACTERS = 100_000  # Python's parser needs far more memory than the text that it reads.


def as_list(cell: Any) -> tuple[list[Any] | None, Callable[[list[Any]], Any]]:
    """The list that a cell holds, if any, and the function that writes another in the same way.

    A table's cell holds it as JSON, or as pandas saves it, in Python's syntax.
    """
    if isinstance(cell, list):
        return cell, list
    if isinstance(cell, str) and cell.startswith("[") and len(cell) <= _MOST_CHARACTERS:
        if _NUMPY_STRINGS.fullmatch(cell):  # With no commas, Python would run them together.
            cell = f"[{', '.join(re.findall(_STRING, cell))}]"
        for parse, write in ((simplejson.loads, _json), (_python_literal, repr)):
            try:
                if isinstance(items := parse(cell), list):
                    return items, write
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return None, list


def holds_offsets(cell: Any) -> bool:
    return any(map(_keys_of_bounds, as_list(cell)[0] or ()))


def read(cell: Any, text: str) -> list[Slot]:
    items, _ = as_list(cell or [])
    if items is None:
        raise SlotError("it is not a list of slots")
    return [_slot(item, text) for item in items]


def write(cell: Any, text: str, alignment: Alignment) -> Any:
    """The same slots at their new places, and in their new order."""
    items, as_cell = as_list(cell)
    if not items:
        return cell
    placed = sorted(
        ((alignment.moved[_slot(item, text)], item) for item in items), key=lambda pair: pair[0][:2]
    )
    return as_cell([_moved(item, text, slot, alignment.text) for slot, item in placed])


def copied_parts(cell: Any) -> list[dict[str, Any]]:
    """What `write` leaves as it is in each slot, but for its value."""
    return [
        {key: value for key, value in item.items() if key not in (*keys, "text", "value")}
        for item in as_list(cell)[0] or ()
        if isinstance(item, dict) and (keys := _keys_of_bounds(item))
    ]


def _keys_of_bounds(item: Any) -> tuple[Any, Any] | None:
    if isinstance(item, dict):
        return next((keys for keys in _BOUNDS if all(key in item for key in keys)), None)
    is_triple = isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[2], str)
    return (0, 1) if is_triple and type(item[0]) is type(item[1]) is int else None


def _slot(item: Any, text: str) -> Slot:
    if not (keys := _keys_of_bounds(item)):
        raise SlotError("a slot lacks its start or its end")
    start, end = (item[key] for key in keys)
    if not (type(start) is type(end) is int and 0 <= start < end <= len(text)):
        raise SlotError(f"{start!r:.20} to {end!r:.20} is no span of its {len(text)} characters")
    if not isinstance(item, dict):
        return trimmed(text, start, end, item[2])
    # `value` is not compared, as Rasa puts a synonym there.
    if isinstance(said := item.get("text"), str) and said != text[start:end]:
        raise SlotError(f"{start} to {end} is {text[start:end]!r:.60}, not {said!r:.60}")
    return trimmed(text, start, end, repr(copied_parts([item])))


def _moved(item: Any, text: str, slot: Slot, paraphrase: str) -> Any:
    if not isinstance(item, dict):
        return type(item)([slot.start, slot.end, item[2]])
    start, end = _keys_of_bounds(item) or _BOUNDS[0]
    copies = [key for key in ("text", "value") if item.get(key) == text[item[start] : item[end]]]
    value = paraphrase[slot.start : slot.end]
    return item | {start: slot.start, end: slot.end} | dict.fromkeys(copies, value)


def _json(items: list[Any]) -> str:
    return simplejson.dumps(items, ensure_ascii=False, allow_nan=True)


def _python_literal(cell: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # A stray backslash is not worth a warning.
        return ast.literal_eval(cell)
