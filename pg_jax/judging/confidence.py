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

from pg_jax.judging import edits

WEIGHTS_FILE = Path(__file__).with_name("confidence.json")


class Chances(NamedTuple):
    """What a judge makes of one text, given the other."""

    entailment: float
    contradiction: float


class Fit(NamedTuple):
    intercept: float
    weights: Mapping[str, float]  # By the name of the feature. Those left out count for nothing.

    def chance(self, found: Mapping[str, float]) -> float:
        total = self.intercept + sum(weight * found[name] for name, weight in self.weights.items())
        return (1 + math.tanh(total / 2)) / 2  # The logistic function, which cannot overflow so.


@functools.cache
def shipped() -> dict[str, Fit]:
    """By the judge's name on the hub."""
    fits = json.loads(WEIGHTS_FILE.read_bytes())
    return {judge: Fit(fit["intercept"], fit["weights"]) for judge, fit in fits.items()}


def features(source: str, output: str, forward: Chances, backward: Chances) -> dict[str, float]:
    """`forward` takes the source as given, so it doubts additions, and `backward` losses."""
    return {
        "entailment_forward": log_odds(forward.entailment),
        "entailment_backward": log_odds(backward.entailment),
        "entailment_lesser": log_odds(min(forward.entailment, backward.entailment)),
        "contradiction_forward": log_odds(forward.contradiction),
        "contradiction_backward": log_odds(backward.contradiction),
        **edits.features(source, output),
    }


def log_odds(chance: float) -> float:
    return math.log(max(chance, 1e-6) / max(1 - chance, 1e-6))
