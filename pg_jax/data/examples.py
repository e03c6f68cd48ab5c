"""An example as text, and the digest by which a sentence is known."""

import zlib
from typing import NamedTuple

POSITIVE, NEGATIVE = "1", "0"
MINED = "mined"  # A positive pair that was made from translations alone.
SAME_MEANING = (POSITIVE, MINED)
# The labels that a judge learns from.
RIGHT, WRONG = (POSITIVE, "right", "good", "trivial"), (NEGATIVE, "wrong", "bad")
MAX_LANGUAGES = MAX_LABELS = 256


class Example(NamedTuple):
    """A sentence pair. Monolingual text is a target with an empty source."""

    source: str
    target: str
    source_lang: str
    target_lang: str
    label: str = POSITIVE
    image_id: str = ""  # Of two captions.
    others: tuple[tuple[str, str], ...] = ()  # Its row's other columns, if `Reading` asks for them.


def digest(text: str) -> int:
    """64 bits that are the same in every process, unlike `hash`. The empty text gives 0."""
    encoded = text.encode()
    return zlib.crc32(encoded) << 32 | zlib.crc32(encoded[::-1])
