"""An example as text, and when two sentences count as the same."""

import unicodedata
from typing import NamedTuple

import regex

POSITIVE = "1"
_NOT_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


class Example(NamedTuple):
    """A sentence pair. Monolingual text is a target with an empty source."""

    source: str
    target: str
    source_lang: str
    target_lang: str
    label: str = POSITIVE

    def reversed(self) -> "Example":
        return Example(self.target, self.source, self.target_lang, self.source_lang, self.label)


def fold(sentence: str) -> str:
    """Drops case, spacing and punctuation, unless nothing else is there."""
    return _NOT_WORDS.sub("", unicodedata.normalize("NFKC", sentence).casefold()) or sentence
