"""Slots as one tag a token: BIO, and its relatives IOB1, BIOES and BILOU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import regex

from pg_jax.paraphrasing.documents.slots.alignment import Alignment, Slot, SlotError
from pg_jax.paraphrasing.documents.slots.offsets import as_list
from pg_jax.text.words import SPACED_WORD_CHARACTER as _W

_TAG = regex.compile(r"O|[BIELSU]-\S+")
_TOKEN = regex.compile(rf"{_W}+(?:['\u2019.:-]{_W}+)*|\X", regex.V1)


class Token(NamedTuple):
    start: int
    end: int
    tag: str = "O"


def as_strings(cell: Any) -> tuple[list[str], Callable[[list[str]], Any]]:
    """A cell's tokens or tags, and the function that writes others in the same way."""
    items, as_cell = as_list(cell)
    if items is not None:
        return (items if all(isinstance(item, str) for item in items) else []), as_cell
    return (cell.split() if isinstance(cell, str) else []), " ".join


def holds_tags(cell: Any) -> bool:
    """A lone tag does not count, as "O" or "B-movie" may be the label of a whole row."""
    tags, _ = as_strings(cell)
    return len(tags) > 1 and all(map(_TAG.fullmatch, tags))


def split(text: str) -> list[str]:
    """A text's words and its marks of punctuation."""
    return [token for token in _TOKEN.findall(text) if token.strip()]


def read(cell: Any, words: list[str], text: str) -> dict[Slot, list[Token]]:
    """Each slot with its tokens. `words` are the tokens that the tags belong to."""
    tags, _ = as_strings(cell)
    if len(tags) != len(words):
        raise SlotError(f"it has {len(tags)} tags for {len(words)} tokens")
    runs: list[list[Token]] = []
    previous = "O"
    for (start, end), tag in zip(_places(words, text), tags, strict=True):
        if not _TAG.fullmatch(tag):
            raise SlotError(f"{tag!r:.60} is not a tag such as O, B-city or I-city")
        if _continues(previous, tag):
            runs[-1].append(Token(start, end, tag))
        elif tag != "O":
            runs.append([Token(start, end, tag)])
        previous = tag
    return {Slot(run[0].start, run[-1].end, run[0].tag[2:]): run for run in runs}


def tokenise(
    columns: dict[str, dict[Slot, list[Token]]], alignment: Alignment, at_spaces: bool
) -> tuple[list[str], dict[str, list[str]]]:
    """The paraphrase's tokens, and each column's tags. A slot keeps the tokens that it had."""
    text = alignment.text
    tagged: dict[str, dict[tuple[int, int], tuple[str, bool]]] = {}  # And whether it starts a slot.
    for name, runs in columns.items():
        tagged[name] = {}
        for slot, run in runs.items():
            shift = alignment.moved[slot].start - slot.start
            for token in run:
                tagged[name][token.start + shift, token.end + shift] = token.tag, token == run[0]
    places, done = [], 0
    for start, end in [*sorted(set().union(*tagged.values())), (len(text), len(text))]:
        matches = regex.finditer(r"\S+" if at_spaces else _TOKEN, text, pos=done, endpos=start)
        places += [*(match.span() for match in matches if match[0].strip()), (start, end)]
        done = end
    places.pop()
    all_tags = {}
    for name, known in tagged.items():
        tags = ["O"]
        for place in places:
            tag, is_first = known.get(place, ("O", False))
            # IOB1 starts a slot with I-, except straight after another of its kind.
            tags.append(f"B{tag[1:]}" if is_first and _continues(tags[-1], tag) else tag)
        all_tags[name] = tags[1:]
    return [text[start:end] for start, end in places], all_tags


def _continues(previous: str, tag: str) -> bool:
    return previous[0] in "BI" and tag[0] in "IEL" and previous[2:] == tag[2:]


def _places(words: list[str], text: str) -> list[tuple[int, int]]:
    places, done = [], 0
    for word in words:
        start = text.find(word, done)
        if start < 0 or word != word.strip() or not word or regex.search(r"\w", text[done:start]):
            raise SlotError(f"the token {word!r:.60} is not the next one in its text")
        done = start + len(word)
        places.append((start, done))
    return places
