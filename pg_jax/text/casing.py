"""Gives the output of a model of lower-cased words the case and spacing of its input."""

import itertools
from collections import Counter
from collections.abc import Container

import regex

from pg_jax.text.words import VOCABULARY_WORD

_WORD = regex.compile(VOCABULARY_WORD.pattern, regex.IGNORECASE)
_ENDS = ".!?"


def restored(output: str, source: str, common: Container[str], language: str) -> str:
    """A capital that only opens a sentence stays with its word unless that is `common`."""
    words = list(_WORD.finditer(source.replace("\u2019", "'")))
    spellings = {"i": "I"} if language == "en" else {}
    for place, word in reversed(list(enumerate(match[0] for match in words))):
        opens = not place or words[place - 1][0] in _ENDS
        if not (opens and word.istitle() and word.lower() in common):
            spellings[word.lower()] = word
    gaps = {
        (a[0].lower(), b[0].lower()): " " * (a.end() < b.start())
        for a, b in itertools.pairwise(words)
    }
    added = Counter(_WORD.findall(output)) - Counter(match[0].lower() for match in words)

    text, before, end = "", "", 0
    for match in _WORD.finditer(output):
        word = match[0]
        # "Vitamin A" must not make a capital of every "a".
        if word == "i" or word not in added or (before, word) in gaps:
            word = spellings.get(word, word)
        gap = gaps.get((before, match[0]), output[end : match.start()])
        opens = not before or (before in _ENDS and gap != "")
        if opens and word.islower() and not source[:1].islower():
            word = word.capitalize()
        text, before, end = text + gap + word, match[0], match.end()
    return text
