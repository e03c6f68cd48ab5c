"""Which examples a batch draws, and how they are changed, whatever the batch's shape."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pg_jax.data.noise import Noise
from pg_jax.data.ordering import RowRandom, shuffle
from pg_jax.data.rare_words import RareWords
from pg_jax.data.store import Group, Pairs

_ROOM_FOR_A_RARE_WORD = 4  # Two more tokens on each side, which is the mean.


class Places(NamedTuple):
    """Where a host's pairs are in their batch."""

    number_N: np.ndarray  # Each pair's own, in the global batch.
    row_N: np.ndarray  # Counted among this host's rows, in order.
    capacity_B: np.ndarray  # How many tokens each row's sources and targets may have together.

    def grant(self, length_N: np.ndarray, wanted_N: np.ndarray) -> np.ndarray:
        """Gives a row's free places to its pairs, from first to last."""
        free_B = self.capacity_B - np.bincount(self.row_N, length_N).astype(int)
        before_N = np.cumsum(wanted_N) - wanted_N
        before_N -= before_N[np.searchsorted(self.row_N, self.row_N)]
        return np.clip(free_B[self.row_N] - before_N, 0, wanted_N)


class Mixture(NamedTuple):
    seed: int = 0
    temperature: float = 1.0
    paraphrase_share: float = 0.0
    noise: Noise | None = None
    rare_words: RareWords | None = None

    def weights(self, groups: Sequence[Group]) -> np.ndarray:
        """How often each group is drawn, in no particular unit.

        A direction with n examples is drawn in proportion to n ** (1 / temperature). The share of
        paraphrases counts only where there are translations too.
        """
        totals: Counter[tuple[str, str]] = Counter()
        for group in groups:
            totals[group.direction] += group.size
        power, share = 1 / self.temperature - 1, self.paraphrase_share
        weights = np.array([g.size * float(totals[g.direction]) ** power for g in groups])
        own = np.array([group.source_lang == group.target_lang for group in groups])
        if share and own.any() and not own.all():
            weights[own] *= share / (1 - share) * weights[~own].sum() / weights[own].sum()
        return weights

    def shuffled(self, turn_N: np.ndarray, start_N: np.ndarray, size_N: np.ndarray) -> np.ndarray:
        """The example at each turn, of the run of examples with that start and size."""
        return start_N + shuffle(turn_N, size_N, (self.seed << 32) ^ start_N)

    def growth(self, tokens: int, pairs: float = 1) -> int:
        """The room to leave for changes, in a row with that many tokens and pairs."""
        inserted = math.ceil(self.noise.insertion * tokens / 2) if self.noise else 0
        renamed = max(self.rare_words.rate * pairs, 1) if self.rare_words else 0
        return inserted + math.ceil(_ROOM_FOR_A_RARE_WORD * renamed)

    def changed(self, pairs: Pairs, step: int, places: Places, max_tokens: int) -> Pairs:
        """The pairs with their made-up words and noise."""
        if self.rare_words:
            rng = RowRandom([self.seed, step, 1], places.number_N)
            pairs = self.rare_words.rename(pairs, max_tokens, places.grant, rng)
        if not self.noise:
            return pairs

        def room(length_N: np.ndarray, wanted_N: np.ndarray) -> np.ndarray:
            wanted_N = np.minimum(wanted_N, max_tokens - length_N)
            return places.grant(length_N + pairs.target_length_B, wanted_N)

        rng = RowRandom([self.seed, step], places.number_N)
        source_NxS, length_N = self.noise.corrupt(pairs.source, room, rng)
        return pairs._replace(source_BxS=source_NxS, source_length_B=length_N)
