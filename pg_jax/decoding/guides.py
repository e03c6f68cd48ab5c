"""Spells a vocabulary and each input out as the arrays that steering reads."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import regex

from pg_jax.decoding.steering import Guide, Lexicon
from pg_jax.text.spans import UNSPACED, Span

_BASE, _MODULUS = 16_777_619, 2**32
_MOST_OPENERS = 16  # For one word; the longest are kept.
_STARTS_WORD = regex.compile(rf" |[{UNSPACED}]")
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}\udc80-\udcff]+")


class Guides:
    """What only the overlap penalty reads is worked out when it is first needed."""

    def __init__(self, spellings: Sequence[bytes], width: int):
        self._sizes, self._width = [len(spelling) for spelling in spellings], width
        self._pieces = [spelling.decode(errors="surrogateescape") for spelling in spellings]

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(
            np.array([bool(_STARTS_WORD.match(piece)) for piece in self._pieces]),
            np.array([_hash(letters) for letters in self._letters], np.uint32),
            np.array([pow(_BASE, len(letters), _MODULUS) for letters in self._letters], np.uint32),
        )

    def make(
        self, text: str, ids: Sequence[int], spans: Sequence[Span], penalised: bool = True
    ) -> Guide:
        """`ids` spell a space and then `text`. `spans` are sought, and never penalised."""
        guide = Guide(
            np.zeros(self._width, np.uint32),
            np.full((self._width, _MOST_OPENERS), len(self._pieces), np.int32),
            np.zeros(self._width, np.int32),
            np.full(self._width, -1, np.int32),
        )
        guide.tokens_S[: len(ids)] = ids
        ends = np.cumsum([self._sizes[token] for token in ids])
        for number, span in enumerate(spans):
            # A span starts with the space before it, which may be a token of its own.
            start = len(f" {text[: span.start]}".removesuffix(" ").encode())
            end = len(f" {text[: span.end]}".encode())
            first, last = np.searchsorted(ends, [start + 1, end])
            guide.span_S[first : last + 1] = number
        if not penalised:
            return guide

        starts_V = self.lexicon.starts_word_V
        firsts = [place for place, token in enumerate(ids) if place == 0 or starts_V[token]]
        for word, (first, stop) in enumerate(itertools.pairwise([*firsts, len(ids)])):
            letters = b"".join(self._letters[token] for token in ids[first:stop])
            guide.words_S[word] = _hash(letters)
            if guide.span_S[first:stop].max() < 0:
                openers = self._openers(letters)
                guide.openers_SxK[word, : len(openers)] = openers
        return guide

    @functools.cached_property
    def _letters(self) -> list[bytes]:
        letters = (_NOT_LETTERS.sub("", piece.casefold()) for piece in self._pieces)
        return [own.encode(errors="surrogateescape") for own in letters]

    @functools.cached_property
    def _by_letters(self) -> dict[bytes, list[int]]:
        found = defaultdict(list)
        for token in np.flatnonzero(self.lexicon.starts_word_V).tolist():
            found[self._letters[token]].append(token)
        return found

    def _openers(self, letters: bytes) -> list[int]:
        prefixes = (letters[:size] for size in range(len(letters), 0, -1))
        tokens = (token for prefix in prefixes for token in self._by_letters.get(prefix, ()))
        return list(itertools.islice(tokens, _MOST_OPENERS))


def _hash(letters: bytes) -> int:
    return functools.reduce(lambda total, byte: (total * _BASE + byte) % _MODULUS, letters, 0)
