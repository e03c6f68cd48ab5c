"""Reads from an ARPA file only the n-grams that some sentences need, so any size fits.

KenLM would need a C++ compiler to install, and cannot ignore case.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pg_jax import storage
from pg_jax.data import files
from pg_jax.errors import UserError

START, END, UNKNOWN = "<s>", "</s>", "<unk>"


class _Entry(NamedTuple):
    log10: float
    backoff: float


def ngrams(words: Sequence[str], order: int) -> Iterator[tuple[str, ...]]:
    """Yields each word and then the end, after as much of its context as there is."""
    framed = (START, *words, END)
    return (framed[max(stop - order, 0) : stop] for stop in range(2, len(framed) + 1))


def is_arpa(spec: str) -> bool:
    path = storage.path(spec)
    if not path.exists() or path.is_dir() or not files.is_rereadable(path):
        return False
    return "\\data\\" in map(str.strip, itertools.islice(files.lines(path, "utf-8"), 20))


class Arpa:
    """Case is ignored: of entries that differ only in case, the likeliest counts."""

    def __init__(self, name: str, sentences: Sequence[Sequence[str]]):
        self._entries: dict[tuple[str, ...], _Entry] = {}
        self.order, wanted, ended = 0, set[tuple[str, ...]](), False
        for number, line in enumerate(files.lines(storage.path(name), "utf-8"), 1):
            fields = line.lower().split()
            if section := line.startswith("\\") and re.match(r"\\(\d+)-grams:", line):
                self.order = int(section[1])
                # The unigrams come first, and tell which words are unknown.
                read = sentences if self.order == 1 else map(self._with_unknowns, sentences)
                wanted = {gram for words in read for gram in ngrams(words, self.order)}
                wanted |= {(START,), (UNKNOWN,)}
            elif ended := line.startswith("\\end\\"):
                break
            elif (gram := tuple(fields[1 : self.order + 1])) in wanted:
                entry = _parse_entry(fields, self.order, f"{name}:{number}")
                self._entries[gram] = max(entry, self._entries.get(gram, entry))
        if not ended:
            raise UserError(f"{name} has no \\end\\ line, so it is cut short.")
        if not self.knows(UNKNOWN) and not all(map(self.knows, itertools.chain([END], *sentences))):
            raise UserError(f"{name} lacks some of the words, and has no {UNKNOWN} for them.")

    def knows(self, word: str) -> bool:
        return (word,) in self._entries

    def log10(self, gram: tuple[str, ...]) -> float:
        gram, backoff = self._with_unknowns(gram), 0.0
        while gram not in self._entries:
            if context := self._entries.get(gram[:-1]):
                backoff += context.backoff
            gram = gram[1:]
        return backoff + self._entries[gram].log10

    def _with_unknowns(self, words: Sequence[str]) -> tuple[str, ...]:
        return tuple(word if self.knows(word) or word == START else UNKNOWN for word in words)


def _parse_entry(fields: list[str], order: int, place: str) -> _Entry:
    try:
        (backoff,) = fields[order + 1 :] or ["0"]
        entry = _Entry(max(float(fields[0]), -99), float(backoff))  # Some write -inf for <s>.
        if all(map(math.isfinite, entry)):
            return entry
    except ValueError:
        pass
    raise UserError(f"{place}: a line must be a log probability, {order} words and a back-off.")
