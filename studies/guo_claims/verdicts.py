"""Turns each seed's figures into a verdict on each claim, and draws them."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from scipy import stats

Figures = Mapping[str, Mapping[str, float]]  # Of one seed: by run, and then by measure.


class Claim(NamedTuple):
    """That the run `better` has a higher figure than `control`, or a lower one."""

    title: str
    measure: str
    better: str
    control: str
    lower_is_better: bool = False


MEASURES = {
    "good": "Good, %",
    "meaning": "Cosine",
    "damaged_meaning": "Cosine",
    "fluency": "log10 a word",
    "foreign": "Foreign words, %",
}
CLAIMS = (
    Claim("One step beats a round trip", "good", "one_step", "round_trip"),
    Claim("Multilingual beats bilingual", "meaning", "multilingual", "bilingual"),
    Claim("Noise of 0.01 helps", "meaning", "noise_low", "multilingual"),
    Claim("Noise of 0.1 helps", "meaning", "noise_high", "multilingual"),
    Claim("0.01 helps on damaged inputs", "damaged_meaning", "noise_low", "multilingual"),
    Claim("0.1 helps on damaged inputs", "damaged_meaning", "noise_high", "multilingual"),
    Claim("Pre-training helps fluency", "fluency", "pretrained", "multilingual"),
    Claim("Language embeddings help early", "foreign", "early", "no_embeddings_early", True),
    Claim("Language embeddings help late", "foreign", "multilingual", "no_embeddings", True),
)


def verdict(better: Sequence[float], control: Sequence[float], lower_is_better: bool) -> str:
    """By a two-sided paired t-test over the seeds, at 5%."""
    if len(better) < 2:
        return "needs more seeds"
    gains = [(b - a if lower_is_better else a - b) for a, b in zip(better, control, strict=True)]
    margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    if abs(gain := statistics.fmean(gains)) <= margin:
        return "no difference at this size"
    return "held" if gain > 0 else "not held"


def rows(seeds: Sequence[Figures]) -> list[list[str]]:
    found = [["Claim", "Verdict", "Measure", "With", "Without"]]
    for claim, better, control in _measured(seeds):
        digits = 1 if "%" in MEASURES[claim.measure] else 3
        cells = mean_and_spread(better, digits), mean_and_spread(control, digits)
        decided = verdict(better, control, claim.lower_is_better)
        found.append([claim.title, decided, MEASURES[claim.measure], *cells])
    return found


def mean_and_spread(values: Sequence[float], digits: int) -> str:
    spread = f" ±{statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def plot(seeds: Sequence[Figures], path: Path) -> None:
    """A panel for each claim, with a line for each seed."""
    figure = Figure((9, 5.6), layout="constrained")
    for place, (claim, better, control) in enumerate(_measured(seeds), 1):
        axes = figure.add_subplot(3, 3, place)
        for pair in zip(control, better, strict=True):
            axes.plot(["Without", "With"], pair, marker="o", markersize=4)
        axes.set_title(claim.title, size=9)
        axes.set_ylabel(MEASURES[claim.measure], size=9)
        axes.margins(0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def _measured(seeds: Sequence[Figures]) -> list[tuple[Claim, list[float], list[float]]]:
    """A claim that is judged by reading is left out until its outputs have labels."""
    return [
        (c, [s[c.better][c.measure] for s in seeds], [s[c.control][c.measure] for s in seeds])
        for c in CLAIMS
        if all(c.better in seed for seed in seeds)
    ]
