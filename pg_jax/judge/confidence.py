"""The chance that an output is right, as a logistic function of features of the pair.

`studies/confidence.py` fits the weights for a judge, and writes them to `confidence.json`. A
feature whose definition changes needs a new fit.
"""

import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pg_jax.judge import edits

WEIGHTS_FILE = Path(__file__).with_name("confidence.json")
# The fit of this name gives the chance that an output is good, before any judge has seen it.
PIVOTS = "pivots"


class Chances(NamedTuple):
    """What a judge makes of one text, given the other."""

    entailment: float
    contradiction: float


class Fit(NamedTuple):
    intercept: float
    weights: Mapping[str, float]  # By the name of the feature. Those left out count for nothing.

    def log_odds(self, found: Mapping[str, float]) -> float:
        return self.intercept + sum(weight * found[name] for name, weight in self.weights.items())

    def chance(self, found: Mapping[str, float]) -> float:
        """The logistic function, which cannot overflow so."""
        return (1 + math.tanh(self.log_odds(found) / 2)) / 2


@functools.cache
def shipped() -> dict[str, Fit]:
    """By the judge's name on the hub, or by what `with_pivots` makes of it."""
    fits = json.loads(WEIGHTS_FILE.read_bytes())
    return {judge: Fit(fit["intercept"], fit["weights"]) for judge, fit in fits.items()}


def with_pivots(judge: str) -> str:
    return f"{judge} with {PIVOTS}"


def features(source: str, output: str, forward: Chances, backward: Chances) -> dict[str, float]:
    return of_judge(forward, backward) | edits.features(source, output)


def of_judge(forward: Chances, backward: Chances) -> dict[str, float]:
    """`forward` takes the source as given, so it doubts additions, and `backward` losses."""
    return {
        "entailment_forward": log_odds(forward.entailment),
        "entailment_backward": log_odds(backward.entailment),
        "entailment_lesser": log_odds(min(forward.entailment, backward.entailment)),
        "contradiction_forward": log_odds(forward.contradiction),
        "contradiction_backward": log_odds(backward.contradiction),
    }


def log_odds(chance: float) -> float:
    return math.log(max(chance, 1e-6) / max(1 - chance, 1e-6))
