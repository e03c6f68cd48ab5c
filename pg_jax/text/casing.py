"""Gives the output of a model of lower-cased words the case and spacing of its input."""

import itertools
from collections.abc import Container

import regex

from pg_jax.text.tokenizers import Words

_WORD = regex.compile(Words.PATTERN.pattern, regex.IGNORECASE)
_ENDS = ".!?"


def restored(output: str, source: str, common: Container[str], language: str) -> str:
    """A capital that only opens a sentence stays with its word unless that is `common`."""
    words = list(_WORD.finditer(source.replace("\u2019", "'")))
    spellings = {"i": "I"} if language == "en" else {}
    for before, word in reversed(list(itertools.pairwise([None, *words]))):
        opens = before is None or before[0] in _ENDS
        if not (opens and word[0].istitle() and word[0].lower() in common):
            spellings[word[0].lower()] = word[0]
    gaps = {
        (a[0].lower(), b[0].lower()): source[a.end() : b.start()] and " "
        for a, b in itertools.pairwise(words)
    }

    text, capitalises = "", not source[:1].islower()
    for before, word in itertools.pairwise([None, *_WORD.finditer(output)]):
        spelling = spellings.get(word[0], word[0])
        gap = gaps.get((before[0], word[0]), output[before.end() : word.start()]) if before else ""
        opens = before is None or (before[0] in _ENDS and gap)
        text += gap + (
            spelling.capitalize() if opens and capitalises and spelling.islower() else spelling
        )
    return text
