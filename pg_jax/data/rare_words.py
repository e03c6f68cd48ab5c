"""Teaches a model to copy: a word that both sides share becomes one made-up word on both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from pg_jax.data.noise import Random, Room
from pg_jax.data.store import Pairs, Sentences

_MOST_ENDINGS = 3
# Shorter words that two languages share are mostly false friends, such as "son" and "des".
_WORD = regex.compile(r" (\p{Lu}\p{Ll}{2,}|\p{Ll}{4,})")
_CAPITAL, _LOWER, _ENDING = map(regex.compile, (r" \p{Lu}\p{Ll}*", r" \p{Ll}+", r"\p{Ll}+"))


class RareWords(NamedTuple):
    """A made-up word is a piece that starts a word, in the old word's case, and some endings."""

    rate: float  # Of the pairs that share a word, and have room for a longer one.
    is_word_V: np.ndarray
    is_capital_V: np.ndarray
    is_ending_V: np.ndarray
    is_lower_V: np.ndarray

    @classmethod
    def of(cls, rate: float, spellings: Sequence[bytes]) -> "RareWords":
        pieces = [spelling.decode(errors="replace") for spelling in spellings]
        kinds = _WORD, _CAPITAL, _ENDING, _LOWER
        return cls(rate, *(np.array([bool(k.fullmatch(p)) for p in pieces]) for k in kinds))

    def rename(self, pairs: Pairs, max_tokens: int, room: Room, rng: Random) -> Pairs:
        """A pair grows only as far as it has room, and each side stays within `max_tokens`."""
        rows, sides = len(pairs.source_BxS), (pairs.source, pairs.target)
        source_BxS, target_BxT = (self._lone_words(side) for side in sides)
        shared_BxS = (source_BxS[..., None] == target_BxT[:, None]).any(axis=2) & (source_BxS >= 0)
        place_B = np.argmax(shared_BxS * (1 + rng.random(shared_BxS.shape)), axis=1)
        old_B = source_BxS[np.arange(rows), place_B]

        chance_B, count_B, start_B, *ending_draws = rng.random((rows, 3 + _MOST_ENDINGS)).T
        lengths_2xB = np.stack([side.length_B for side in sides])
        endings_B = 1 + (count_B * _MOST_ENDINGS).astype(int)
        endings_B = np.minimum(endings_B, max_tokens - lengths_2xB.max(axis=0))
        endings_B *= shared_BxS.any(axis=1) & (chance_B < self.rate)
        endings_B = room(lengths_2xB.sum(axis=0), 2 * endings_B) // 2
        first_B = np.where(
            self.is_capital_V[old_B],
            _pick(self.is_capital_V, start_B),
            _pick(self.is_lower_V, start_B),
        )
        new_BxN = np.stack([first_B, *(_pick(self.is_ending_V, u) for u in ending_draws)], axis=1)
        source, target = (
            _replace(side, words_BxT == old_B[:, None], new_BxN, endings_B)
            for side, words_BxT in zip(sides, (source_BxS, target_BxT), strict=True)
        )
        return Pairs(*source, pairs.source_lang_B, *target, pairs.target_lang_B)

    def _lone_words(self, side: Sentences) -> np.ndarray:
        """The tokens that are whole words and come once in their row, with -1 for the others."""
        tokens_BxT = side.tokens_BxT
        real_BxT = np.arange(tokens_BxT.shape[1]) < side.length_B[:, None]
        goes_on_BxT = np.pad((self.is_ending_V[tokens_BxT] & real_BxT)[:, 1:], [(0, 0), (0, 1)])
        once_BxT = (tokens_BxT[..., None] == tokens_BxT[:, None]).sum(axis=2) == 1
        wanted_BxT = real_BxT & self.is_word_V[tokens_BxT] & ~goes_on_BxT & once_BxT
        return np.where(wanted_BxT, tokens_BxT, -1)


def _pick(allowed_V: np.ndarray, uniform_B: np.ndarray) -> np.ndarray:
    tokens = np.flatnonzero(allowed_V)
    return tokens[(uniform_B * len(tokens)).astype(int)]


def _replace(
    side: Sentences, is_old_BxT: np.ndarray, new_BxN: np.ndarray, endings_B: np.ndarray
) -> Sentences:
    """A row with no endings stays as it is."""
    growth_Bx1, places_T = endings_B[:, None], np.arange(is_old_BxT.shape[1])
    offset_BxT = places_T - is_old_BxT.argmax(axis=1)[:, None]
    moved_BxT = np.take_along_axis(side.tokens_BxT, places_T - growth_Bx1 * (offset_BxT > 0), 1)
    new_BxT = np.take_along_axis(new_BxN, offset_BxT.clip(0, _MOST_ENDINGS), axis=1)
    is_new_BxT = (growth_Bx1 > 0) & (offset_BxT >= 0) & (offset_BxT <= growth_Bx1)
    tokens_BxT = np.where(is_new_BxT, new_BxT, moved_BxT).astype(np.int32)
    return Sentences(tokens_BxT, (side.length_B + endings_B).astype(np.int32))
