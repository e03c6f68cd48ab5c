"""How a model combines its judge's verdict with its own likelihoods.

The weights are fitted to one model's labelled outputs, and are kept in its `model.json`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pg_jax.config import Config


class Fit(NamedTuple):
    """A logistic regression. With the defaults, the confidence is the judge's own."""

    intercept: float = 0.0
    judge: float = 1.0  # The weight of its log odds.
    likelihoods: Mapping[str, float] = {}  # The weights of `Likelihoods.of`.

    @classmethod
    def of(cls, stored: Mapping[str, Any] | None, decode: Config) -> "Fit":
        """Weights that were fitted with another judge, or with other pivots, are not used."""
        if not stored or any(decode[key] != value for key, value in stored["decode"].items()):
            return cls()
        return cls(stored["intercept"], stored["judge"], stored["likelihoods"])

    def stored(self, decode: Config) -> dict[str, Any]:
        return self._asdict() | {"decode": {key: decode[key] for key in ("judge", "pivots")}}

    def before_the_judge(self, found: Mapping[str, float]) -> float:
        """The log odds of being right, but for the judge's term."""
        return self.intercept + sum(w * found[name] for name, w in self.likelihoods.items())
