"""Picks the pairs of a public set that teach a real change of words, and no change of meaning.

Most of Tatoeba's pairs differ in a contraction or a "that", and most of PAWS's in word order.
"""

import re
from collections.abc import Collection, Iterator

from pg_jax.data import readers
from pg_jax.data.examples import POSITIVE, digest
from pg_jax.judge.checking import check
from pg_jax.judge.word_classes import is_content
from pg_jax.text.words import words


def chosen(spec: str, most: int, excluded: Collection[str] = ()) -> list[tuple[str, str]]:
    """Up to `most` pairs, in an order that does not depend on the file's."""
    banned = set(map(_full_words, excluded))
    pairs = sorted(set(_paraphrases(spec)), key=lambda pair: digest("\t".join(pair)))
    found = []
    for pair in pairs:
        if banned.isdisjoint(map(_full_words, pair)) and _is_instructive(*pair):
            found.append(pair)
            if len(found) == most:
                break
    return found


def _paraphrases(spec: str) -> Iterator[tuple[str, str]]:
    for example in readers.read(spec):
        # PAWS marks quotations as a parser does, which no user would want to learn.
        if example.label == POSITIVE and not re.search("``|''", example.source + example.target):
            yield rejoined(example.source), rejoined(example.target)


def rejoined(text: str) -> str:
    """PAWS sets punctuation off with spaces."""
    return re.sub(r" (?=[,.;:!?)%]|'s\b)|(?<=[($]) ", "", text)


def _full_words(text: str) -> frozenset[str]:
    """The same for two sentences that differ only in contractions and small words."""
    return frozenset(filter(is_content, words(re.sub(r"\w+n't|\b(?:can)?not\b", "", text))))


def _is_instructive(source: str, target: str) -> bool:
    old, new = _full_words(source), _full_words(target)
    if old <= new or new <= old:
        return False
    return next(check([source], [target])).passed
