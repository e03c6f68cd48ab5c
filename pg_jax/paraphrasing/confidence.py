"""How a model combines its judge's verdict with its own likelihoods.

The weights are fitted to one model's labelled outputs, and are kept in its `model.json`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pg_jax.judge.judge import Judge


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
