"""Measures what a rewrite did to an English sentence's words, which entailment often forgives."""

import difflib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from pg_jax.judge.agreement import disagrees
from pg_jax.judge.checks import ngrams, repetition, words
from pg_jax.judge.word_classes import is_content, stem

_SHIPPED_PAIRS = Path(__file__).parents[1] / "data/english"
# Words that limit a claim. Within a line one may stand for another.
_QUALIFIERS = [
    set(line.split())
    for line in """
    may might could can possibly possible perhaps maybe able allowed permitted
    must need needs required requires obliged necessary shall
    should ought advisable recommended
    likely probably expected expects probable
    only just solely merely alone exclusively
    all every each any always whole entire whenever everyone everything
    most mostly mainly largely usually generally normally typically majority
    some several sometimes occasionally partly
    few rarely seldom hardly barely little
    slightly somewhat bit marginally
    if provided whether
    unless except
    before until till prior ahead
    after once following since
    because due owing
    although though despite but yet however whereas while
    still already again
    """.strip().splitlines()
]
_PREPOSITIONS = frozenset({"to", "of", "in", "on", "at", "by", "for", "from", "with", "into"})
_NOT = regex.compile(r"\b(\w+?)(?:n['\u2019]t|(?<=[Cc]an)not)\b")
_BEFORE_NOT = {"ca": "can", "wo": "will"}
# Articles, and the verbs that contract.
_UNNOTICED = frozenset("a an the that am m is s are re have has had ve will ll would d".split())  # noqa: SIM905


class _Change(NamedTuple):
    """A content word that only one text has, and the nearest on each side that both have."""

    stem: str
    after: str
    before: str

    def shares_a_place(self, other: "_Change") -> bool:
        return self.after == other.after or self.before == other.before


def features(source: str, output: str) -> dict[str, float]:
    """Counts are given as log(1 + count), since the first fault says the most."""
    old, new = words(source), words(output)
    old_stems, new_stems = _content(old), _content(new)
    lost, gained = _changes(old_stems, new_stems), _changes(new_stems, old_stems)
    known = _known_swaps()
    had, has = Counter(old_stems), Counter(new_stems)
    counts = {
        "lost_words": len(lost),
        "gained_words": len(gained),
        # A synonym takes the place of the word that it replaces. A dropped modifier leaves none.
        "dropped_words": sum(not any(map(one.shares_a_place, gained)) for one in lost),
        "added_words": sum(not any(map(one.shares_a_place, lost)) for one in gained),
        "fewer_words": max(len(lost) - len(gained), 0),
        # A wrong near-synonym is seldom one that a faithful rewrite has used.
        "lost_without_synonym": sum(
            all((a.stem, b.stem) not in known for b in gained) for a in lost
        ),
        "gained_without_synonym": sum(
            all((a.stem, b.stem) not in known for a in lost) for b in gained
        ),
        "lost_qualifiers": sum(kind.isdisjoint(new) for kind in _QUALIFIERS if kind & set(old)),
        "gained_qualifiers": sum(kind.isdisjoint(old) for kind in _QUALIFIERS if kind & set(new)),
        "changed_prepositions": _changed_prepositions(old, new),
        "repeated_words": sum(max(count - max(had[word], 1), 0) for word, count in has.items()),
        "repeated_phrases": max(_repeats(new) - _repeats(old), 0),
        "length": len(old),
    }
    growth = math.log((len(new) + 1) / (len(old) + 1))
    return {name: math.log1p(count) for name, count in counts.items()} | {
        "shortening": max(-growth, 0.0),
        "lengthening": max(growth, 0.0),
        "edit_distance": 1 - difflib.SequenceMatcher(None, old, new, autojunk=False).ratio(),
        "reordering": _reordering(old_stems, new_stems),
    }


def in_any_language(source: str, output: str, language: str) -> dict[str, float]:
    """Features that need no word list. Most words of four letters or more carry content."""
    old, new = words(source), words(output)
    had, has = (Counter(word for word in sequence if len(word) > 3) for sequence in (old, new))
    growth = math.log((len(output) + 1) / (len(source) + 1))
    return {
        "lost_long_words": math.log1p((had - has).total()),
        "gained_long_words": math.log1p((has - had).total()),
        "only_drops": float(not Counter(new) - Counter(old)),
        "only_adds": float(not Counter(old) - Counter(new)),
        "repeats_a_word": float(any(count > max(had[word], 1) for word, count in has.items())),
        "person_or_inflection": float(disagrees(source, output, language)),
        "length": math.log1p(len(old)),
        "shortening": max(-growth, 0.0),
        "lengthening": max(growth, 0.0),
        "edit_distance": 1 - difflib.SequenceMatcher(None, old, new, autojunk=False).ratio(),
        "english": float(language == "en"),
        "trivial_in_english": float(language == "en" and is_trivial(source, output)),
    }


def is_trivial(source: str, output: str) -> bool:
    """Whether only an article, a "that", a contraction, an ending or punctuation has changed."""

    def skeleton(text: str) -> list[str]:
        spelled_out = _NOT.sub(
            lambda found: f"{_BEFORE_NOT.get(found[1].lower(), found[1])} not", text
        )
        return [stem(word) for word in words(spelled_out) if word not in _UNNOTICED]

    return skeleton(source) == skeleton(output)


def _content(sequence: Sequence[str]) -> list[str]:
    return [stem(word) for word in sequence if is_content(word)]


def _changes(ours: list[str], theirs: list[str]) -> list[_Change]:
    shared = set(theirs)

    def nearest_shared(stems: Sequence[str]) -> list[str]:
        return list(itertools.accumulate(stems, lambda a, b: b if b in shared else a, initial=""))

    on_the_left, on_the_right = nearest_shared(ours), nearest_shared(ours[::-1])[::-1]
    return [
        _Change(word, on_the_left[i], on_the_right[i + 1])
        for i, word in enumerate(ours)
        if word not in shared
    ]


@functools.cache
def _known_swaps() -> frozenset[tuple[str, str]]:
    """The stems that take each other's place in the shipped faithful pairs.

    Where a place holds several changes, which goes with which is a guess, and must recur.
    """
    evidence = Counter[tuple[str, str]]()
    # The readers would log each file, in the midst of a user's job.
    texts = (file.read_text("utf-8") for file in _SHIPPED_PAIRS.glob("*.tsv"))
    for source, target in (line.split("\t") for text in texts for line in text.splitlines()[1:]):
        old, new = _content(words(source)), _content(words(target))
        both = itertools.product(_changes(old, new), _changes(new, old))
        swaps = [(a.stem, b.stem) for a, b in both if a.shares_a_place(b)]
        rivals = Counter(itertools.chain(*swaps))
        for a, b in swaps:
            evidence[min(a, b), max(a, b)] += 2 if rivals[a] == rivals[b] == 1 else 1
    return frozenset(
        swap for pair, weight in evidence.items() if weight >= 2 for swap in (pair, pair[::-1])
    )


def _changed_prepositions(old: list[str], new: list[str]) -> int:
    """How often another one stands between the same two words, articles apart."""

    def by_place(sequence: list[str]) -> dict[tuple[str, str], str]:
        triples = ngrams([word for word in sequence if word not in ("a", "an", "the")], 3)
        return {(a, c): b for a, b, c in triples if b in _PREPOSITIONS}

    before, after = by_place(old), by_place(new)
    return sum(before[place] != after[place] for place in before.keys() & after.keys())


def _repeats(sequence: list[str]) -> int:
    """Also counts two content words that come together again, as in a clause said twice."""
    pairs = ngrams(_content(sequence), 2)
    return repetition(sequence) + len(pairs) - len(set(pairs))


def _reordering(old: list[str], new: list[str]) -> float:
    """The share of pairs of kept content words that changed their order."""
    places = [new.index(word) for word in dict.fromkeys(old) if word in new]
    flipped = [a > b for a, b in itertools.combinations(places, 2)]
    return sum(flipped) / max(len(flipped), 1)
