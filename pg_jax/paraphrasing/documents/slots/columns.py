"""Finds the columns that hold a table's slots, and rebuilds them all for a paraphrase."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import regex

from pg_jax.data.formats.columns import plain
from pg_jax.errors import UserError, nearest
from pg_jax.paraphrasing.documents.slots import dependence, inline, offsets, tags
from pg_jax.paraphrasing.documents.slots.alignment import Slot, SlotError, Utterance, first_place
from pg_jax.paraphrasing.documents.tables import Row

_USUAL_SLOTS = regex.compile(
    r"entities|ents|spans|annotations?|annotutt|sentenceannotation|slots|bio|iob"
    r"|(?:slot|ner|bio|iob)?(?:tags|labels?)"
)
_USUAL_VALUES = ("entities", "entity", "ents", "slots")
_USUAL_TOKENS = ("tokens", "words")
_FORMS = 'character offsets such as [[19, 24, "city"]], tags such as B-city, or marked text'


@dataclasses.dataclass(frozen=True)
class SlotColumns:
    """A key inside an object is a column too, with a name such as `annotation.entities`."""

    field: str
    marked: list[str]  # With inline markup. The field itself may be one of them.
    offsets: list[str]
    tags: list[str]
    tokens: str | None  # With none, tags belong to the field's text, split at its spaces.
    values: list[str]  # They quote words of the text, which a paraphrase must then keep.

    def names(self) -> list[str]:
        """The columns that are rebuilt."""
        return [*self.marked, *self.offsets, *self.tags, *filter(None, [self.tokens])]


def find_slot_columns(
    read: Callable[[], Iterable[Row]],
    field: str,
    asked: Sequence[str] = (),
    copied: Sequence[str] = (),
) -> SlotColumns:
    """Refuses a table with a column that depends on the text, unless it is rebuilt or `copied`."""
    kinds, is_tokenised = _kinds(read(), field, asked, copied)
    marked, spans, tagged, values, rest = (
        [name for name in kinds if kinds[name] == kind]
        for kind in ("marked", "offsets", "tags", "values", None)
    )
    if spans or tagged:  # Those count the field's every character, so its brackets are text.
        marked = [name for name in marked if name != field]
    named = [name for name in kinds if name in asked and name in (*values, *rest)]
    named += [name for name in (*values, *rest) if _last(name) in _USUAL_TOKENS]
    tokens = (field if is_tokenised else next(iter(named), None)) if tagged else None
    values = [name for name in values if name != tokens]
    for name in rest:
        if name in asked and name != tokens:
            raise UserError(
                f"--slots: {name!r} holds no {_FORMS}, and no words of the text. "
                "Convert it to one of those."
            )
    found = SlotColumns(field, marked, spans, tagged, tokens, values)
    _refuse_what_would_be_wrong(read(), found, copied)
    return found


def _kinds(
    rows: Iterable[Row], field: str, asked: Sequence[str], copied: Sequence[str]
) -> tuple[dict[str, str | None], bool]:
    """What each column holds, and whether the field is a list of tokens.

    A column holds slots if it has a usual name or is asked for, and any of its cells does.
    Whatever its name, it holds values if most of its cells quote the text.
    """
    tests = {"offsets": offsets.holds_offsets, "tags": tags.holds_tags, "marked": inline.is_marked}
    kinds: dict[str, str | None] = {}
    quoting = Counter[str]()  # The cells that quote the text, less those that do not.
    is_tokenised = False
    for row in rows:
        text = row.get(field)
        is_tokenised |= bool(offsets.as_list(text)[0] and _tokens(row, field))
        for name, cell in _cells(row).items():
            if kinds.setdefault(name, None) in tests or _is_within(name, copied):
                continue
            if name == field:
                kinds[name] = "marked" if inline.is_marked(cell) else None
                continue
            is_asked = _is_within(name, asked)
            if is_asked or _USUAL_SLOTS.fullmatch(_last(name)):
                kinds[name] = next((k for k, holds in tests.items() if holds(cell)), kinds[name])
            if kinds[name] or not isinstance(text, str):
                continue
            if (is_asked or "annot" in _last(name)) and cell == inline.plain(text):
                kinds[name] = "marked"  # With no slot.
            elif is_asked or any(plain(part) in _USUAL_VALUES for part in name.split(".")):
                kinds[name] = "values" if _quoted(cell, inline.plain(text)) else None
            elif cell and isinstance(cell, str | list):
                quoting[name] += 1 if _quoted(cell, inline.plain(text)) else -1
    kinds |= {name: kinds[name] or "values" for name in +quoting}
    for option, names in (("--slots", asked), ("--copy", copied)):
        for name in names:
            if not any(_is_within(column, [name]) for column in kinds):
                raise UserError(
                    f"{option}: there is no {name!r}; did you mean {nearest(name, list(kinds))!r}?"
                )
    return kinds, is_tokenised


def _refuse_what_would_be_wrong(
    rows: Iterable[Row], columns: SlotColumns, copied: Sequence[str]
) -> None:
    field, evidence, listed = columns.field, dependence.Evidence(), None
    for number, row in enumerate(rows, 1):
        text, cells = plain_text(row, columns), _cells(row)
        if columns.tokens != field and _is_structure(row.get(field)):
            listed, text = listed or number, " ".join(_tokens(row, field))
        others = {}
        for name, cell in cells.items():
            if _is_within(name, [field, *copied]):
                continue
            if name in columns.offsets:
                evidence.add_offsets(name, cell, text)
            elif name not in columns.names():
                others[name] = cell
        evidence.add(others, text)
    if found := evidence.dependent():
        reasons = "; ".join(f"{name!r} {reason}" for name, reason in list(found.items())[:8])
        raise UserError(
            f"These columns seem to depend on {field!r}, and would not fit its paraphrases: "
            f"{reasons}.\nConvert them to {_FORMS}, and name them in --slots. Or remove them. "
            f"If they do not depend on it, give --copy={','.join(found)}."
        )
    if listed:
        raise UserError(
            f"In row {listed}, {field!r} holds a list or an object, not text. Put the text "
            "to paraphrase in a column of its own, and name that in --field."
        )


class AnnotatedRow:
    """Raises `SlotError` if the row's slots cannot be read."""

    def __init__(self, row: Row, columns: SlotColumns):
        self._original, self._columns = row, columns
        self._row = row = row | _cells(row)
        self._marked: dict[str, list[Slot]] = {}
        self._tagged: dict[str, dict[Slot, list[tags.Token]]] = {}
        text, slots = plain_text(row, columns), []
        for name in columns.marked:
            if isinstance(cell := row.get(name), str) and cell:
                with _blaming(name):
                    unmarked, self._marked[name] = inline.read(cell)
                    if unmarked != text:
                        raise SlotError(f"without its markup it differs from {columns.field!r}")
                slots += self._marked[name]
        for name in columns.offsets:
            with _blaming(name):
                slots += offsets.read(row.get(name), text)
        for name in columns.values:
            slots += _quoted(row.get(name), text, name)
        words = _tokens(row, columns.tokens) if columns.tokens else text.split()
        for name in columns.tags:
            if not words and not row.get(name):  # This row has no annotation of that kind.
                continue
            with _blaming(name):
                self._tagged[name] = tags.read(row.get(name), words, text)
            slots += self._tagged[name]
        self.utterance = Utterance(text, list(dict.fromkeys(slots)))

    def with_text(self, paraphrase: str) -> Row:
        """The row for a paraphrase. Raises `SlotError` if that cannot have the same slots."""
        row, columns = self._row, self._columns
        at_spaces = bool(columns.tags) and not columns.tokens
        alignment = self.utterance.align(paraphrase, at_spaces)
        new: dict[str, Any] = {columns.field: alignment.text}
        for name, slots in self._marked.items():
            new[name] = inline.write(slots, alignment)
        for name in row.keys() & columns.offsets:
            new[name] = offsets.write(row[name], self.utterance.text, alignment)
        if self._tagged:
            words, lists = tags.tokenise(self._tagged, alignment, at_spaces)
            if at_spaces and words != alignment.text.split():
                raise SlotError("a slot is joined to the next word")
            if columns.tokens:
                lists[columns.tokens] = words
            for name, items in lists.items():
                new[name] = tags.as_strings(row[name])[1](items)
        return _with_cells(self._original, new)


def plain_text(row: Row, columns: SlotColumns) -> str:
    """What the model sees. It is empty if the field holds no text."""
    cell = row.get(columns.field)
    if columns.tokens == columns.field:
        return " ".join(_tokens(row, columns.field))
    if not isinstance(cell, str):
        return ""
    return inline.plain(cell) if columns.field in columns.marked else cell


def _tokens(row: Row, name: str) -> list[str]:
    return tags.as_strings(row.get(name))[0]


def _cells(row: Row, prefix: str = "") -> Row:
    """The row with each object's keys as columns of their own."""
    cells: Row = {}
    for key, cell in row.items():
        if isinstance(cell, dict):
            cells |= _cells(cell, f"{prefix}{key}.")
        else:
            cells[prefix + key] = cell
    return cells


def _with_cells(row: Row, new: Row, prefix: str = "") -> Row:
    changed: Row = {}
    for key, cell in row.items():
        inner = f"{prefix}{key}."
        if isinstance(cell, dict) and any(name.startswith(inner) for name in new):
            changed[key] = _with_cells(cell, new, inner)
        else:
            changed[key] = new.get(prefix + key, cell)
    return changed


def _last(name: str) -> str:
    return plain(name.rpartition(".")[2])


def _is_within(name: str, names: Sequence[str]) -> bool:
    return any(name == other or name.startswith(f"{other}.") for other in names)


def _is_structure(cell: Any) -> bool:
    """A table's cell such as "[7]" is text, though it parses as a list."""
    items = offsets.as_list(cell)[0] or ()
    return isinstance(cell, list | dict) or any(isinstance(i, str | list | dict) for i in items)


def _quoted(cell: Any, text: str, label: str = "") -> list[Slot]:
    """The first place in the text of each string in a cell, if it is there as whole words."""
    if isinstance(cell, str) and cell.startswith("{"):  # An object in a table's cell.
        cell = f"[{cell}]"
    values: list[Any] = []
    for item in offsets.as_list(cell)[0] or [cell]:
        if isinstance(item, dict):
            values += item.values()
        else:
            values += item if isinstance(item, list | tuple) else [item]
    texts = (value.strip() for value in values if isinstance(value, str) and value.strip())
    return [Slot(*place, label) for value in texts if (place := first_place(value, text))]


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except SlotError as error:
        raise SlotError(f"in {name!r}, {error}") from None
