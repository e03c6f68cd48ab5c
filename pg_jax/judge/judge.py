"""Asks a pretrained entailment model whether two sentences mean the same."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from pg_jax.decoding.batching import in_batches, padded
from pg_jax.errors import UserError
from pg_jax.judge import classifiers, confidence

MULTILINGUAL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
_WIDTH_STEP = 16  # Each width compiles, but padding costs as much as text.
_ROLE = "an entailment model"

Pairs = Sequence[tuple[str, str]]


class Verdict(NamedTuple):
    """Both are 0 for a pair that is too long to be read."""

    agreement: float  # The lesser of the chances that each side entails the other.
    confidence: float  # The fitted chance of being right; where none is fitted, the agreement.


def reads(name: str, language: str) -> bool:
    """Whether the judge of that name is known to read the language."""
    return language == "en" or name == MULTILINGUAL


class Judge:
    def __init__(self, name: str, precision: str = "float32", copy_of: str = ""):
        """`name` is a hub name or a folder. A copy has the fitted weights of its original."""
        self._model = classifiers.load(name, _ROLE, precision)
        if "entailment" not in self._model.labels:
            raise UserError(f"{name} cannot be read as {_ROLE}: it lacks 'entailment'.")
        self._fit = confidence.shipped().get(copy_of or name)
        self._pivot_fit = confidence.shipped().get(confidence.with_pivots(copy_of or name))

    def agreement(self, pairs: Pairs, batch_size: int, least: float = 0.0) -> list[float]:
        return [verdict.agreement for verdict in self.verdicts(pairs, batch_size, least)]

    def verdicts(
        self,
        pairs: Pairs,
        batch_size: int,
        least: float = 0.0,
        language: str = "en",
        of_pivots: Sequence[Mapping[str, float]] = (),
    ) -> list[Verdict]:
        """A pair whose first chance is below `least` has failed already, and gets that chance.

        `of_pivots` has each pair's features from its translations, where the model gives them.
        """
        forward = self.chances(pairs, batch_size)
        found = [Verdict(one.entailment, one.entailment) for one in forward]
        passed = [i for i, one in enumerate(forward) if one.entailment and one.entailment >= least]
        backward = self.chances([pairs[i][::-1] for i in passed], batch_size)
        for i, back in zip(passed, backward, strict=True):
            chance = agreement = min(forward[i].entailment, back.entailment)
            if self._pivot_fit and of_pivots:
                chance = self._pivot_fit.chance(
                    {**of_pivots[i], **confidence.of_judge(forward[i], back)}
                )
            elif self._fit and language == "en":  # Its features are of English words.
                chance = self._fit.chance(confidence.features(*pairs[i], forward[i], back))
            found[i] = Verdict(agreement, chance)
        return found

    def chances(self, pairs: Pairs, batch_size: int) -> list[confidence.Chances]:
        """What each first text says of its second."""
        model = self._model
        encoded = [model.encode(*pair) for pair in pairs]
        fitting = [ids for ids in encoded if len(ids) <= model.limit]

        def run(rows: list[int], width: int) -> jax.Array:
            return model.logits(*padded([fitting[i] for i in rows], width))

        def named(logits_C: np.ndarray) -> confidence.Chances:
            odds_C = np.exp(logits_C, dtype=float)
            chance_of = dict(zip(model.labels, (odds_C / odds_C.sum()).tolist(), strict=True))
            return confidence.Chances(chance_of["entailment"], chance_of.get("contradiction", 0.0))

        # One pair has tokens enough to keep a CPU busy.
        rows_each = 1 if jax.default_backend() == "cpu" else batch_size
        logits = iter(in_batches(list(map(len, fitting)), model.limit, rows_each, run, _WIDTH_STEP))
        unread = confidence.Chances(0.0, 0.0)
        return [named(next(logits)) if len(ids) <= model.limit else unread for ids in encoded]
