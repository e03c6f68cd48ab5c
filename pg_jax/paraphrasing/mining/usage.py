"""Where a corpus uses a phrase: beside which words, and with which translations."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pg_jax.paraphrasing.mining.candidates import Link
from pg_jax.paraphrasing.mining.grouping import grouped
from pg_jax.text.words import WHOLE_WORD_OR_MARK

MOST_WORDS = 3
# A word of a translation marks a phrase if it comes with it this often, and far more than usual.
_LEAST_CLUE_SHARE, _LEAST_CLUE_LIFT = 0.3, 5
_STEM = 5
_EDGE = _ANY_WORD = ""

Phrase = tuple[str, ...]  # Its language, and then its words in lower case.
_Clue = str  # The language of a translation, a space, and the start of one of its words.


class Place(NamedTuple):
    """Where a phrase stands in a sentence."""

    phrase: Phrase
    start: int
    end: int
    before: str
    after: str


class Sentence(NamedTuple):
    text: str
    language: str
    clues: list[_Clue]


class Usage:
    """What the corpus says of some phrases: their neighbours, and what they are translated as."""

    def __init__(self, phrases: Collection[Phrase], sentences: Iterable[Sentence]):
        self.spelling_after: dict[tuple[str, Phrase], str] = {}
        self._followed_by: set[tuple[Phrase, str]] = set()
        # A language alone stands for all its sentences.
        counts: dict[Phrase, Counter[_Clue]] = defaultdict(Counter)
        for text, language, clues in sentences:
            places = list(places_in(text, language, phrases))
            for place in places:
                self.spelling_after[place.before, place.phrase] = text[place.start : place.end]
                self._followed_by.add((place.phrase, place.after))
            shared = list(map(sys.intern, clues))  # Thousands of counters hold each.
            for phrase in {(language,), *(place.phrase for place in places)}:
                counts[phrase].update(shared)
        self._marks = {p: _marks(counts[p], counts[p[:1]]) for p in phrases}

    def fits(self, new: Phrase, place: Place, clues: list[_Clue]) -> bool:
        """Known neighbours stand in for grammar, and a shared translation for the word's sense."""
        return (
            (place.before, new) in self.spelling_after
            and (new, place.after) in self._followed_by
            and not self._marks[place.phrase].isdisjoint(self._marks[new].intersection(clues))
        )


def _marks(with_phrase: Counter[_Clue], in_all: Counter[_Clue]) -> set[_Clue]:
    def share(clue: _Clue, counts: Counter[_Clue]) -> float:
        return counts[clue] / counts[f"{clue.partition(' ')[0]} {_ANY_WORD}"]

    return {
        clue
        for clue in with_phrase
        if (own := share(clue, with_phrase)) >= _LEAST_CLUE_SHARE
        and own >= _LEAST_CLUE_LIFT * share(clue, in_all)
    }


def places_in(text: str, language: str, phrases: Collection[Phrase]) -> Iterator[Place]:
    """Of those phrases."""
    found = list(WHOLE_WORD_OR_MARK.finditer(text))
    tokens = [_EDGE, *(match[0].lower() for match in found), _EDGE]
    for i in range(len(found)):
        phrase: Phrase = (language,)
        for j in range(i + 1, min(i + MOST_WORDS, len(found)) + 1):
            if (phrase := (*phrase, tokens[j])) in phrases:
                yield Place(phrase, found[i].start(), found[j - 1].end(), tokens[i], tokens[j + 1])


def sentences_of(links: Iterable[Link]) -> Iterator[Sentence]:
    """Each once, with the clues of all its translations."""
    keyed = ((f"{link.language} {link.text}", f"{link.pivot} {link.other}") for link in links)
    for key, translations in grouped(keyed):
        clues = {
            f"{pivot} {word[:_STEM]}"
            for pivot, _, other in (translation.partition(" ") for translation in translations)
            for word in (_ANY_WORD, *WHOLE_WORD_OR_MARK.findall(other.lower()))
        }
        language, _, text = key.partition(" ")
        yield Sentence(text, language, list(clues))
