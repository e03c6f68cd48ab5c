"""Turns the runs' measures into a verdict on each claim. Shapes: S seeds, N inputs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

Values = Mapping[str, Mapping[str, np.ndarray]]  # Of one seed: by run, and then by measure.
Side = tuple[str, str]  # A run and a measure.

_GOOD, _PASSED = "Good, %", "Passes the judge, %"
_FOREIGN, _FLUENCY = "Has a foreign word, %", "Fluency, log10 a word"
_NAMES = {_GOOD: "good", _PASSED: "passed"}


class Claim(NamedTuple):
    title: str
    measure: str
    favoured: Side
    control: Side


def _on_meaning(title: str, favoured: Side, control: Side) -> list[Claim]:
    """Each side is a run, and which of its answers."""
    return [
        Claim(title, measure, *((run, f"{answer} {name}") for run, answer in (favoured, control)))
        for measure, name in _NAMES.items()
    ]


CLAIMS = [
    *_on_meaning("One step beats a round trip", ("full", "one_step"), ("full", "round_trip")),
    *_on_meaning("Multilingual beats bilingual", ("as_many", "best"), ("bilingual", "best")),
    *_on_meaning("Noise helps", ("full", "best"), ("no_noise", "best")),
    Claim("Language embeddings help", _FOREIGN, ("full", "foreign"), ("no_embeddings", "foreign")),
    *_on_meaning("Language embeddings help", ("full", "best"), ("no_embeddings", "best")),
    Claim("Pre-training helps", _FLUENCY, ("pretrained", "fluency"), ("full", "fluency")),
    *_on_meaning("Pre-training helps", ("pretrained", "best"), ("full", "best")),
]


def mean_and_margin(value_SxN: np.ndarray) -> tuple[float, float]:
    """The margin is half of the mean's 95% interval over the inputs."""
    value_N = np.nanmean(value_SxN[:, ~np.isnan(value_SxN).all(axis=0)], axis=0)
    return value_N.mean(), stats.t.ppf(0.975, len(value_N) - 1) * stats.sem(value_N)


def verdict(gain_SxN: np.ndarray) -> str:
    """A difference counts if its interval leaves out 0, and every seed shows it."""
    gain, margin = mean_and_margin(gain_SxN)
    if not (abs(gain) > margin and (np.nanmean(gain_SxN, axis=1) * gain > 0).all()):
        return "no difference"
    return "held" if gain > 0 else "reversed"


def rows(seeds: Sequence[Values], claims: Sequence[Claim] = tuple(CLAIMS)) -> list[list[str]]:
    found = [["Claim", "Measure", "Verdict", "With", "Without", "Difference"]]
    for title, measure, *sides in claims:
        favoured, control = (np.stack([seed[run][name] for seed in seeds]) for run, name in sides)
        gain_SxN, digits = favoured - control, 3 if measure == _FLUENCY else 1
        compared = (np.where(np.isnan(gain_SxN), np.nan, side) for side in (favoured, control))
        means = (f"{mean_and_margin(side_SxN)[0]:.{digits}f}" for side_SxN in compared)
        decided = verdict(-gain_SxN if measure == _FOREIGN else gain_SxN)
        gain, margin = mean_and_margin(gain_SxN)
        found.append([title, measure, decided, *means, f"{gain:+.{digits}f} ±{margin:.{digits}f}"])
    return found


def one_step_claims(titles: Mapping[str, str]) -> list[Claim]:
    """The first claim, for each of these runs."""
    return [
        claim
        for run, title in titles.items()
        for claim in _on_meaning(title, (run, "one_step"), (run, "round_trip"))
    ]
