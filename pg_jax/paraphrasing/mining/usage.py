"""Where a corpus uses a phrase: beside which words, and with which translations."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import regex

from pg_jax.paraphrasing.mining.candidates import Link
from pg_jax.paraphrasing.mining.grouping import grouped

TOKEN = regex.compile(r"\w+(?:['\u2019-]\w+)*|\S")
MOST_WORDS = 3
# A word of a translation marks a phrase if it comes with it this often, and far more than usual.
_LEAST_CLUE_SHARE, _LEAST_CLUE_LIFT = 0.3, 5
_STEM = 5
_EDGE = _ANY_WORD = ""

Phrase = tuple[str, ...]  # Its language, and then its words in lower case.
_Clue = tuple[str, str]  # The language of a translation, and the start of one of its words.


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
    clues: set[_Clue]


class Usage:
    """What the corpus says of some phrases: their neighbours, and what they are translated as."""

    def __init__(self, phrases: Collection[Phrase], sentences: Iterable[Sentence]):
        self.spelling_after: dict[tuple[str, Phrase], str] = {}
        self._followed_by: set[tuple[Phrase, str]] = set()
        # A language alone stands for all its sentences.
        self._clues: dict[Phrase, Counter[_Clue]] = defaultdict(Counter)
        for text, language, clues in sentences:
            places = [place for place in places_in(text, language) if place.phrase in phrases]
            for place in places:
                self.spelling_after[place.before, place.phrase] = text[place.start : place.end]
                self._followed_by.add((place.phrase, place.after))
            for phrase in {(language,), *(place.phrase for place in places)}:
                self._clues[phrase].update(clues)

    def fits(self, new: Phrase, place: Place, clues: Iterable[_Clue]) -> bool:
        """Known neighbours stand in for grammar, and a shared translation for the word's sense."""
        return (
            (place.before, new) in self.spelling_after
            and (new, place.after) in self._followed_by
            and any(self._marks(clue, new) and self._marks(clue, place.phrase) for clue in clues)
        )

    def _marks(self, clue: _Clue, phrase: Phrase) -> bool:
        def share(counts: Counter[_Clue]) -> float:
            return counts[clue] / max(counts[clue[0], _ANY_WORD], 1)

        usual = share(self._clues[phrase[:1]])
        return share(self._clues[phrase]) >= max(_LEAST_CLUE_SHARE, _LEAST_CLUE_LIFT * usual)


def places_in(text: str, language: str) -> Iterator[Place]:
    found = list(TOKEN.finditer(text))
    tokens = [_EDGE, *(match[0].lower() for match in found), _EDGE]
    for i in range(len(found)):
        for j in range(i + 1, min(i + MOST_WORDS, len(found)) + 1):
            phrase = language, *tokens[i + 1 : j + 1]
            yield Place(phrase, found[i].start(), found[j - 1].end(), tokens[i], tokens[j + 1])


def sentences_of(links: Iterable[Link]) -> Iterator[Sentence]:
    """Each once, with the clues of all its translations."""
    keyed = ((f"{link.language} {link.text}", f"{link.pivot} {link.other}") for link in links)
    for key, translations in grouped(keyed):
        clues = {
            (pivot, word[:_STEM])
            for pivot, _, other in (translation.partition(" ") for translation in translations)
            for word in (_ANY_WORD, *TOKEN.findall(other.lower()))
        }
        language, _, text = key.partition(" ")
        yield Sentence(text, language, clues)
