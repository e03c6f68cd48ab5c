"""An example as text, and when two sentences count as the same."""

import unicodedata
import zlib
from typing import NamedTuple

import regex

POSITIVE = "1"
_NOT_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_ASCII_NOT_WORDS = bytes(byte for byte in range(128) if not chr(byte).isalnum())


class Example(NamedTuple):
    """A sentence pair. Monolingual text is a target with an empty source."""

    source: str
    target: str
    source_lang: str
    target_lang: str
    label: str = POSITIVE
    image_id: str = ""  # Of two captions.


def fold(sentence: str) -> str:
    """Drops case, spacing and punctuation, unless nothing else is there."""
    if sentence.isascii():  # The same result, several times as fast.
        return sentence.encode().translate(None, _ASCII_NOT_WORDS).decode().lower() or sentence
    return _NOT_WORDS.sub("", unicodedata.normalize("NFKC", sentence).casefold()) or sentence


def digest(text: str) -> int:
    """64 bits that are the same in every process, unlike `hash`. The empty text gives 0."""
    encoded = text.encode()
    return zlib.crc32(encoded) << 32 | zlib.crc32(encoded[::-1])
