"""Finds the columns that hold a table's slots, and rebuilds them all for a paraphrase."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import regex

from pg_jax.data.formats.columns import plain
from pg_jax.documents.slots import inline, offsets, tags
from pg_jax.documents.slots.alignment import Slot, SlotError, Utterance
from pg_jax.documents.tables import Row
from pg_jax.errors import UserError, nearest

_USUAL_SLOTS = regex.compile(
    r"entities|ents|spans|annotations?|annotutt|sentenceannotation|slots|bio|iob"
    r"|(?:slot|ner|bio|iob)?(?:tags|labels?)"
)
_USUAL_TOKENS = ("tokens", "words")
_NAME_OF_A_PLACE = regex.compile(r"start|begin|end|offsets?|.*(?:char|answer|span|token)start")
_PLACES_IN_A_CELL = regex.compile(
    r"""['"]\w{0,20}(?:start|begin|offset)\w{0,20}['"]: ?\[?\d"""  # Under another key, or nested.
    r"|^\[[\[(]\d+, ?\d+[,\])]|^\d+:\d+:\p{L}",  # [[19, 24]], or 19:24:city
    regex.I,
)
_SPACED_NUMBERS = regex.compile(r"\[?[\d\s]+\]?")
_ROWS_SEARCHED_FOR_UNUSUAL_COLUMNS = 1000

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SlotColumns:
    field: str
    marked: list[str]  # With inline markup. The field itself may be one of them.
    offsets: list[str]
    tags: list[str]
    tokens: str | None  # With none, tags belong to the field's text, split at its spaces.

    def names(self) -> list[str]:
        return [*self.marked, *self.offsets, *self.tags, *filter(None, [self.tokens])]


def find_slot_columns(
    rows: Iterable[Row], columns: Sequence[str], field: str, asked: Sequence[str]
) -> SlotColumns:
    """A column holds slots if it has a usual name or is asked for, and any of its cells does."""
    for name in asked:
        if name not in columns:
            raise UserError(
                f"--slots: there is no {name!r}; did you mean {nearest(name, columns)!r}?"
            )
    others = [name for name in columns if name != field]
    usual = [name for name in others if name in asked or _USUAL_SLOTS.fullmatch(plain(name))]
    tests = {"offsets": offsets.holds_offsets, "tags": tags.holds_tags, "marked": inline.is_marked}
    kinds: dict[str, str] = {}
    suspects: dict[str, None] = {}
    is_tokenised = False
    for number, row in enumerate(rows):
        if inline.is_marked(row.get(field)):
            kinds[field] = "marked"
        for name in usual:
            for kind, holds in tests.items():
                if name not in kinds and holds(row.get(name)):
                    kinds[name] = kind
        if number < _ROWS_SEARCHED_FOR_UNUSUAL_COLUMNS:
            is_tokenised |= bool(offsets.as_list(row.get(field))[0] and _tokens(row, field))
            suspects |= {
                name: None for name in row if name != field and _is_suspect(row, name, field)
            }

    marked, spans, tagged = (
        [name for name in columns if kinds.get(name) == kind]
        for kind in ("marked", "offsets", "tags")
    )
    if spans or tagged:  # Those count the field's every character, so its brackets are text.
        marked = [name for name in marked if name != field]
    rest = [name for name in others if name in asked and name not in kinds]
    named = [*rest, *(name for name in others if plain(name) in _USUAL_TOKENS), None]
    tokens = (field if is_tokenised else named[0]) if tagged else None
    for name in rest:
        if name != tokens:
            raise UserError(
                f"--slots: {name!r} holds no character offsets, BIO tags or marked text."
            )
    found = SlotColumns(field, marked, spans, tagged, tokens)
    for name in suspects:
        if name not in found.names():
            log.warning(
                f"{name!r} looks like offsets, tags or another form of the text. It is copied, so "
                "it will not fit the paraphrases. If it holds character offsets or BIO tags, name "
                "it in --slots."
            )
    return found


class AnnotatedRow:
    """Raises `SlotError` if the row's slots cannot be read."""

    def __init__(self, row: Row, columns: SlotColumns):
        self._row, self._columns = row, columns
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
            words, all_tags = tags.tokenise(list(self._tagged.values()), alignment, at_spaces)
            if at_spaces and words != alignment.text.split():
                raise SlotError("a slot is joined to the next word")
            lists = dict(zip(self._tagged, all_tags, strict=True))
            for name, items in (
                lists | ({columns.tokens: words} if columns.tokens else {})
            ).items():
                new[name] = tags.as_strings(row[name])[1](items)
        return row | new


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


def _is_suspect(row: Row, name: str, field: str) -> bool:
    cell, text = row[name], row.get(field)
    if _NAME_OF_A_PLACE.fullmatch(plain(name)) and regex.fullmatch(r"\d{1,4}", str(cell)):
        return True
    if tags.holds_tags(cell) or _PLACES_IN_A_CELL.search(str(cell)):
        return True
    for marked, unmarked in [(cell, text), (text, cell)]:
        if inline.is_marked(marked) and inline.plain(str(marked)) == unmarked:
            return True
    # A list with one item a token, such as tags that are numbers, or the tokens themselves.
    lengths = {len(_tokens(row, other)) for other in (field, *_USUAL_TOKENS)}
    count = len(offsets.as_list(cell)[0] or ())
    if isinstance(cell, str) and _SPACED_NUMBERS.fullmatch(cell):
        count = len(cell.strip("[]").split())
    return offsets.holds_offsets(cell) or (count > 2 and count in lengths)


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except SlotError as error:
        raise SlotError(f"in {name!r}, {error}") from None
