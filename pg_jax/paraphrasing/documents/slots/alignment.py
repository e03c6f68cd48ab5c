"""Finds a text's slots in its paraphrase, and checks that each still plays its role."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import regex

from pg_jax.text.spans import joined
from pg_jax.text.words import SPACED_WORD_CHARACTER as _W
from pg_jax.text.words import words

MAX_SLOTS = 200  # Roles are compared in pairs.
MAX_CHARACTERS = 20_000
LOST = "a slot's value is lost or repeated"
SWAPPED = "slots may have swapped roles"

_OUTSIDE_A_WORD = rf"(?<!{_W}(?={_W}))"
_IN_A_WORD = regex.compile(rf"(?<={_W})(?={_W})", regex.V1)
_DETERMINERS = frozenset({"a", "an", "the", "my", "our", "your", "this", "that"})


class SlotError(ValueError):
    """A row's slots cannot be read, or cannot be carried into a paraphrase."""


class Slot(NamedTuple):
    start: int
    end: int
    label: str


class _Phrase(NamedTuple):
    """Whole words that move as one. Slots that overlap, or share a word, make one phrase."""

    start: int
    end: int
    labels: frozenset[str]  # Empty where a slot's value comes again without being a slot.


class Alignment(NamedTuple):
    text: str
    moved: dict[Slot, Slot]  # From each slot of the source to its place in `text`.


class Utterance:
    """Plain text with its slots."""

    def __init__(self, text: str, slots: Sequence[Slot]):
        if len(slots) > MAX_SLOTS or (slots and len(text) > MAX_CHARACTERS):
            raise SlotError(f"it has over {MAX_SLOTS} slots, or {MAX_CHARACTERS:,} characters")
        self.text, self.slots = text, slots
        phrases = _phrases(text, slots)
        self.values = tuple(dict.fromkeys(text[start:end] for start, end, _ in phrases))
        places = [(0, 0), *(phrase[:2] for phrase in phrases), (len(text), len(text))]
        for (_, gap_start), (gap_end, _) in itertools.pairwise(places):
            found = self._find_values(text, gap_start, gap_end)
            phrases += [_Phrase(match.start(), match.end(), frozenset()) for match in found]
        if len(phrases) > MAX_SLOTS:
            raise SlotError(f"its slots' values occur over {MAX_SLOTS} times")
        self._phrases = sorted(phrases)

    def cuts_a_word(self) -> bool:
        return any(_whole_words(self.text, slot) != slot[:2] for slot in self.slots)

    def align(self, paraphrase: str, spaced: bool = False) -> Alignment:
        """With `spaced`, each slot is set off by spaces, so that splitting gives its tokens."""
        if spaced:
            matches = self._find_values(paraphrase, 0, len(paraphrase))
            cuts = [0, *(cut for match in matches for cut in match.span()), len(paraphrase)]
            pieces = (paraphrase[start:end].strip() for start, end in itertools.pairwise(cuts))
            paraphrase = " ".join(filter(None, pieces))
        found = defaultdict(list)
        for match in self._find_values(paraphrase, 0, len(paraphrase)):
            found[match[0]].append(match.span())
        values = [self.text[start:end] for start, end, _ in self._phrases]
        if any(len(found[value]) != values.count(value) for value in self.values):
            raise SlotError(LOST)
        places = [found[value].pop(0) for value in values]
        self._check_roles(paraphrase, places, values)
        moved = {}
        for phrase, (start, _) in zip(self._phrases, places, strict=True):
            shift = start - phrase.start
            for slot in self.slots:
                if phrase.start <= slot.start < phrase.end:
                    moved[slot] = Slot(slot.start + shift, slot.end + shift, slot.label)
        return Alignment(paraphrase, moved)

    def _find_values(self, text: str, start: int, end: int) -> list[regex.Match[str]]:
        """Longer values go first, so that "Paris" is not found inside "Paris Hilton"."""
        if not self.values:
            return []
        longest_first = "|".join(map(regex.escape, sorted(self.values, key=len, reverse=True)))
        pattern = regex.compile(f"{_OUTSIDE_A_WORD}(?:{longest_first}){_OUTSIDE_A_WORD}", regex.V1)
        return list(pattern.finditer(text, start, end))

    def _check_roles(
        self, paraphrase: str, places: list[tuple[int, int]], values: list[str]
    ) -> None:
        """A slot's cue is the word that leads up to it, as "from" does in "from the airport".

        No slot may take another's cue. One of two slots must also keep its own if they changed
        places, have the same value, or mark a direction, which other words can reverse.
        """
        old = _cues(self.text, [phrase[:2] for phrase in self._phrases])
        new = _cues(paraphrase, places)
        for i, j in itertools.combinations(range(len(places)), 2):
            labels = self._phrases[i].labels, self._phrases[j].labels
            same_value = values[i] == values[j]
            is_a_route = {old[i], old[j]} == {"from", "to"}
            if (labels[0] == labels[1] and not is_a_route) or not (all(labels) or same_value):
                continue
            distinct = old[i] != old[j]
            taken = distinct and any(old[a] and new[b] == old[a] for a, b in [(i, j), (j, i)])
            kept = distinct and any(old[a] and new[a] == old[a] for a in (i, j))
            reordered = places[i] > places[j]
            needs_a_cue = reordered or (same_value and distinct) or is_a_route
            if taken or (needs_a_cue and not kept):
                raise SlotError(SWAPPED)


def first_place(value: str, text: str) -> tuple[int, int] | None:
    """Where the text first has the value as whole words."""
    start = text.find(value)
    while start >= 0 and (
        _IN_A_WORD.match(text, start) or _IN_A_WORD.match(text, start + len(value))
    ):
        start = text.find(value, start + 1)
    return (start, start + len(value)) if start >= 0 else None


def trimmed(text: str, start: int, end: int, label: str) -> Slot:
    """The slot without the space that an annotator's selection may have taken in."""
    value = text[start:end]
    if not value.strip():
        raise SlotError(f"the slot from {start} to {end} is empty")
    start += len(value) - len(value.lstrip())
    return Slot(start, start + len(value.strip()), label)


def _phrases(text: str, slots: Sequence[Slot]) -> list[_Phrase]:
    return [
        _Phrase(start, end, frozenset(slot.label for slot in slots if start <= slot.start < end))
        for start, end in joined(_whole_words(text, slot) for slot in slots)
    ]


def _whole_words(text: str, slot: Slot) -> tuple[int, int]:
    start, end = slot.start, slot.end
    while _IN_A_WORD.match(text, start):
        start -= 1
    while _IN_A_WORD.match(text, end):
        end += 1
    return start, end


def _cues(text: str, places: Sequence[tuple[int, int]]) -> list[str]:
    """The cue of each place. A slot that directly follows another, or starts the text, has none."""
    cues = {}
    for (_, gap_start), (start, _) in itertools.pairwise([(0, 0), *sorted(places)]):
        leading = [word for word in words(text[gap_start:start]) if word not in _DETERMINERS]
        cues[start] = leading[-1] if leading else ""
    return [cues[start] for start, _ in places]
