"""An example as text, and when two sentences count as the same."""

import functools
import sys
import unicodedata
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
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
    image_id: str = ""  # Of two captions.


def fold(sentence: str) -> str:
    """Drops case, spacing and punctuation, unless nothing else is there."""
    return _NOT_WORDS.sub("", unicodedata.normalize("NFKC", sentence).casefold()) or sentence


def fold_all(lines: Sequence[str]) -> list[str]:
    """`fold`, several times as fast, for many sentences that hold no line break."""
    text = "\n".join([unicodedata.normalize("NFKC", line).casefold() for line in lines])
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    kept = points.compress(_kept_by_folding().take(points))
    folded = kept.tobytes().decode("utf-32-le").split("\n")
    return [plain or line for plain, line in zip(folded, lines, strict=True)]


@functools.cache
def _kept_by_folding() -> np.ndarray:
    points = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    kept = np.ones(len(points), bool)
    for run in _NOT_WORDS.finditer(points.tobytes().decode("utf-32-le", "surrogatepass")):
        kept[run.start() : run.end()] = False
    return kept | (points == ord("\n"))


def digest(text: str) -> int:
    """64 bits that are the same in every process, unlike `hash`. The empty text gives 0."""
    encoded = text.encode()
    return zlib.crc32(encoded) << 32 | zlib.crc32(encoded[::-1])
