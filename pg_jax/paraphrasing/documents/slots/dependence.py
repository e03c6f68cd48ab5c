"""Tells which of a table's columns depend on its text, and so cannot be copied to a paraphrase.

It compares the cells with their row's text, so it needs to know no tool's format.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import regex

from pg_jax.paraphrasing.documents.slots import offsets, tags
from pg_jax.paraphrasing.documents.slots.alignment import MAX_CHARACTERS, SlotError, Utterance
from pg_jax.paraphrasing.documents.tables import Row
from pg_jax.text.words import words

_CELLS_JUDGED = 1000  # Of each column. Empty ones do not count.
_EMPTY = ("", "None", "[]", "{}", "0", "1", "-1")  # Flags show nothing either.
_FLAGS = frozenset({"0", "1", "0.0", "1.0"})
_WHOLE = r"(?<![\w.])(0|[1-9]\d{0,5})(?:\.0+)?(?!\w|\.\d)"  # pandas writes 19 as 19.0.
_KEY_AND_NUMBER = regex.compile(rf"""['"]([^'"]{{1,100}})['"]: ?[\['"(]*{_WHOLE}(?![:/])""")
_NUMBER = regex.compile(r"(?<![\w.])\d[\d.]*")
_WORD_OF_A_NAME = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})")
_PLACE = regex.compile(
    r"(?:char|span|token|word)?(?:start|begin|end|offset|pos|position|span)(?:s|pos|char|idx)?"
)
_SIZE = regex.compile("len|size|count|word|token|char", regex.I)
_INDEX = frozenset({"index", "idx", "indices"})
_OTHER_COUNT = regex.compile(
    r"id|row|level|label|class|intent|time|date|year|month|day|hour|sec|ms|page|line|turn"
)
_POSITIONS, _PER_TOKEN = "holds positions in it", "has an item for each token"


class Evidence:
    """A key such as `startPos`, or a list of tags, is enough in one row. Other signs can arise by
    chance, so they must be in most of a column's cells."""

    def __init__(self) -> None:
        self._certain: dict[str, str] = {}
        self._cells: Counter[str] = Counter()
        self._signs: Counter[tuple[str, str]] = Counter()
        self._cuts_words: dict[str, None] = {}
        self._counts_characters: set[str] = set()

    def add(self, cells: Row, text: str) -> None:
        """Takes the cells of a row that would be copied."""
        if not text.strip() or len(text) > MAX_CHARACTERS:  # It gets no paraphrase.
            return
        before = ""  # The last column, if it is one number: a span may take two columns.
        for name, cell in cells.items():
            written = str(cell).strip()
            if _names_a_position(f"'{name}': {written}", text):
                self._certain.setdefault(name, _POSITIONS)
            elif tags.holds_tags(cell):
                self._certain.setdefault(name, _PER_TOKEN)
            is_number = bool(regex.fullmatch(_WHOLE, written))
            if is_number and any(map(_OTHER_COUNT.fullmatch, _words_of(name))):
                before = ""
                continue
            if written not in _EMPTY and self._cells[name] < _CELLS_JUDGED:
                self._cells[name] += 1
                numbers = f"{before} {written}" if is_number else written
                signs = {*_spans(numbers, text), *_likenesses(name, cell, written, text)}
                self._signs.update((name, sign) for sign in sorted(signs))
            before = written if is_number else ""

    def add_offsets(self, name: str, cell: Any, text: str) -> None:
        """Takes a cell that is rebuilt on the belief that it has only offsets of characters."""
        if _names_a_position(str(offsets.copied_parts(cell)), text):
            self._certain.setdefault(name, "holds more positions than a start and an end")
        with contextlib.suppress(SlotError):  # Such a row gets no paraphrase.
            if name not in self._counts_characters and (slots := offsets.read(cell, text)):
                if max(slot.end for slot in slots) > len(tags.split(text)):
                    self._counts_characters.add(name)
                elif Utterance(text, slots).cuts_a_word():
                    self._cuts_words[name] = None

    def dependent(self) -> dict[str, str]:
        """Each column that depends on the text, and how."""
        found: dict[str, str] = {}
        for (name, sign), count in self._signs.items():
            if 2 * count > self._cells[name]:
                found.setdefault(name, sign)
        for name in self._cuts_words:
            if name not in self._counts_characters:
                found[name] = "counts tokens, not characters"
        return found | self._certain


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD_OF_A_NAME.findall(name.rpartition(".")[2])]


def _names_a_position(written: str, text: str) -> bool:
    for key, number in _KEY_AND_NUMBER.findall(written):
        if int(number) <= len(text.encode(errors="replace")):  # Some tools count bytes.
            parts = _words_of(key)
            if any(map(_OTHER_COUNT.fullmatch, parts)):
                continue
            if any(map(_PLACE.fullmatch, parts)) or (len(parts) > 1 and _INDEX.intersection(parts)):
                return True
    return False


def _spans(written: str, text: str) -> Iterator[str]:
    """The ways in which two numbers in a row mark out whole words of the text."""
    numbers = [int(number) for number in regex.findall(_WHOLE, written)]
    if len(numbers) < 2:
        return
    if is_list := written.startswith(("[", "{", "(")):
        first, second, *rest = numbers
        is_pair = not rest or written[1] in "[("  # Perhaps of tokens.
        is_run = [second, *rest[:2]] == [first + 1, first + 2, first + 3]  # Of characters.
        if (is_pair or is_run) and first <= second <= len(text):
            yield _POSITIONS
    places = [match.span() for match in regex.finditer(r"\w+", text)]
    starts, ends = {start for start, _ in places}, {end for _, end in places}
    for start, other in itertools.pairwise(numbers if is_list else numbers[:2]):
        readings = {"ends": other, "last characters": other + 1, "lengths": start + other}
        for what, end in readings.items():
            if start in starts and end in ends and start < end:
                yield f"holds the starts and {what} of words in it"


def _likenesses(name: str, cell: Any, written: str, text: str) -> Iterator[str]:
    """The ways in which a cell repeats the text, or has its shape."""
    own, lengths = words(text), {len(text.split()), len(tags.split(text)), len(text)}
    if len(own) < 2:
        return
    following = iter(words(written.replace("_", " ")))
    if all(word in following for word in words(text.replace("_", " "))):
        yield "repeats its words"
    items = offsets.as_list(cell)[0]
    if (
        items is None
        and written == written.upper()
        and not regex.search(r"\p{Lo}|\d[:/-]\d", written)
    ):
        items = regex.findall(r"[^\s,|\[\]]+", written)  # Such as "0 0 5", or "DET NOUN VERB".
    # A tokenizer's pieces outnumber the words, and so do the numbers of an embedding.
    numbers = _NUMBER.findall(written) if items else []
    count = 0 if _FLAGS.issuperset(numbers) else len(numbers)  # Flags are a row's classes.
    if items and (len(items) in lengths or count >= len(own)) and max(len(items), count) > 2:
        yield _PER_TOKEN
    if written in map(str, lengths) and _SIZE.search(name):
        yield "holds its length"
