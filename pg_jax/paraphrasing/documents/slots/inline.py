"""Slots marked in the text: Rasa's `[Paris](city)` and `[Oslo]{"entity": "city"}`, and
`[day : monday]`."""

import regex

from pg_jax.paraphrasing.documents.slots.alignment import Alignment, Slot, SlotError, trimmed

_OBJECT = r"\{[^{}]{1,1000}+\}"
# Rasa takes anything for an entity's name. Only what is clearly a link's address is not one.
_NAME = r"(?![/#.]|\w++:/|mailto:)[^()\n]{1,1100}+"
_MARKUP = regex.compile(
    r"\[(?P<value>[^\[\]]++)\]"
    rf"(?:\({_NAME}\)|{_OBJECT}|\[(?: *+{_OBJECT} *+,?)++\])"
    r"|\[\p{L}[\w.-]{0,99}+ ?: (?P<value>[^\[\]]++)\]"
)


def is_marked(text: object) -> bool:
    return isinstance(text, str) and "[" in text and bool(_MARKUP.search(text))


def read(marked: str) -> tuple[str, list[Slot]]:
    """The plain text and its slots. A slot's label is its markup, with a line break for a value."""
    pieces, places, length, done = [], [], 0, 0
    for match in _MARKUP.finditer(marked):
        start, end = match.span("value")
        label = f"{marked[match.start() : start]}\n{marked[end : match.end()]}"
        pieces += [marked[done : match.start()], match["value"]]
        length += len(pieces[-2]) + len(pieces[-1])
        places.append((length - len(match["value"]), length, label))
        done = match.end()
    text = "".join([*pieces, marked[done:]])
    if is_marked(text):
        raise SlotError("it has a slot marked inside another")
    return text, [trimmed(text, *place) for place in places]


def plain(marked: str) -> str:
    return _MARKUP.sub(lambda match: match["value"], marked)


def write(slots: list[Slot], alignment: Alignment) -> str:
    text, moved = alignment.text, sorted(alignment.moved[slot] for slot in slots)
    marked = text
    for start, end, label in reversed(moved):
        marked = marked[:start] + label.replace("\n", text[start:end], 1) + marked[end:]
    if read(marked) != (text, moved):
        raise SlotError("its brackets would be read as a slot")
    return marked
