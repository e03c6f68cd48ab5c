"""Cuts text into words. `words` is the usual way."""

import unicodedata

import regex

# Scripts with no space between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}\p{Myanmar}\p{Tibetan}"
SPACED_WORD_CHARACTER = rf"[\w--[{UNSPACED}]]"

_WORD = rf"[{UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+"
_ONE_WORD = regex.compile(_WORD, regex.V1)
_WITH_PUNCTUATION = regex.compile(rf"{_WORD}|\S", regex.V1)
_CONTRACTED = regex.compile(rf"(?:{_WORD})(?:'\p{{L}}+)*", regex.V1)
# A mark, or a word such as "don't" or "well-known", which mining must swap whole.
WHOLE_WORD_OR_MARK = regex.compile(r"\w+(?:['\u2019-]\w+)*|\S")
# Much as GloVe's text was split. Stored word vocabularies depend on it, so it must not change.
VOCABULARY_WORD = regex.compile(
    r"<unk>|\d+(?:[.,:]\d+)+|(?:\p{L}\.){2,}"
    r"|\w+(?=n't\b)|n't\b|(?<=\w)'(?:s|re|ve|ll|d|m)\b|\w+|\S"
)


def words(text: str) -> list[str]:
    """Returns the words in lower case, without punctuation. Each Han character is a word.

    On ASCII, rouge-score gives the same.
    """
    return _ONE_WORD.findall(_plain(text))


def words_and_marks(text: str) -> list[str]:
    return _WITH_PUNCTUATION.findall(_plain(text))


def spoken_words(text: str) -> list[str]:
    """Keeps "don't" as one word, as do the n-gram models that are published for speech."""
    return _CONTRACTED.findall(_plain(text).replace("\u2019", "'"))


def vocabulary_words(text: str) -> list[str]:
    return VOCABULARY_WORD.findall(text.lower().replace("\u2019", "'"))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
