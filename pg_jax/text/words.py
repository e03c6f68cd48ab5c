"""Cuts text into lower-cased words. Each Han character is a word."""

import unicodedata

import regex

# Scripts with no space between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}\p{Myanmar}\p{Tibetan}"
SPACED_WORD_CHARACTER = rf"[\w--[{UNSPACED}]]"

_WORD = rf"[{UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+"
_WORDS = regex.compile(_WORD, regex.V1)
_WITH_PUNCTUATION = regex.compile(rf"{_WORD}|\S", regex.V1)
_CONTRACTED = regex.compile(rf"(?:{_WORD})(?:'\p{{L}}+)*", regex.V1)


def words(text: str) -> list[str]:
    """Returns the words without punctuation. On ASCII, rouge-score gives the same."""
    return _WORDS.findall(_plain(text))


def words_and_marks(text: str) -> list[str]:
    return _WITH_PUNCTUATION.findall(_plain(text))


def spoken_words(text: str) -> list[str]:
    """Keeps "don't" as one word, as do the n-gram models that are published for speech."""
    return _CONTRACTED.findall(_plain(text).replace("\u2019", "'"))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
