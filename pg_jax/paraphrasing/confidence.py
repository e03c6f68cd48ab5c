"""How a model combines its judge's verdict with its own likelihoods, and how sure it must be.

The weights are fitted to one model's labelled outputs, and are kept in its `model.json`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pg_jax.judge.judge import Judge, chance
from pg_jax.paraphrasing.options import Options

_SUREST = 4.0  # A judge's log odds seldom pass this, least of all for an unlikely output.


class Fit(NamedTuple):
    """A logistic regression. With the defaults, the confidence is the judge's own."""

    intercept: float = 0.0
    judge: float = 1.0  # The weight of its log odds.
    likelihoods: Mapping[str, float] = {}  # The weights of the terms in `likelihoods.py`.
    judge_sha256: str = ""
    pivots: int = 0

    def applied_to(self, judge: Judge | None, pivots: int) -> "Fit":
        """Weights that were fitted with another judge, or with other pivots, are not used."""
        fits = self.judge_sha256 and judge and judge.sha256 == self.judge_sha256
        return self if fits and pivots == self.pivots else Fit()

    def before_the_judge(self, found: Mapping[str, float]) -> float:
        """The likelihoods' part of the log odds of being right."""
        return float(sum(w * found[name] for name, w in self.likelihoods.items()))

    def could_reach(self, confidence: float, before_the_judge: float) -> bool:
        """Whether an output with these likelihoods is worth the judge's time."""
        at_best = self.intercept + before_the_judge + self.judge * _SUREST
        return not self.likelihoods or chance(at_best) >= confidence


class Thresholds(NamedTuple):
    """The least confidence for a sentence's best output, and for each one after it."""

    first: float
    later: float

    @classmethod
    def of(cls, judge: Judge, min_agreement: float, options: Options) -> "Thresholds":
        if "meaning" in options.skip_checks:
            return cls(0.0, 0.0)
        own, later = options.default_confidence
        usual = (own or judge.min_confidence) if judge.is_tuned else max(own, min_agreement)
        first = usual if options.min_confidence is None else options.min_confidence
        return cls(first, first if first < usual else max(first, later))
