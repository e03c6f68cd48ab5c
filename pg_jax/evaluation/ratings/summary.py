"""Mean ratings with intervals, paired tests, and the raters' agreement."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pg_jax.evaluation import bootstrap
from pg_jax.evaluation.ratings.reading import Rating
from pg_jax.evaluation.ratings.sheets import ASPECTS, FORMAT_VERSION
from pg_jax.evaluation.tables import table, with_interval


def cohens_kappa(pairs: Sequence[tuple[int, int]]) -> float | None:
    """Returns None if both raters always give the same one rating: chance then explains all."""
    first, second = np.array(pairs).T
    chance = sum(np.mean(first == value) * np.mean(second == value) for value in set(first))
    return float((np.mean(first == second) - chance) / (1 - chance)) if chance < 1 else None


def agreement(ratings: Sequence[Rating]) -> float | None:
    """Averages kappa over each two raters, weighted by how many outputs they share."""
    by_line, shared = defaultdict(list), defaultdict(list)
    for rating in sorted(ratings):
        by_line[rating.line].append(rating)
    for alike in by_line.values():
        for a, b in itertools.combinations(alike, 2):
            shared[a.rater, b.rater].append((a.value, b.value))
    found = [(k, len(pairs)) for pairs in shared.values() if (k := cohens_kappa(pairs)) is not None]
    return sum(k * size for k, size in found) / sum(size for _, size in found) if found else None


def summarise(key: Mapping[str, Any], ratings: Sequence[Rating]) -> dict[str, Any]:
    """Inputs are resampled with all their ratings, which are not independent."""
    place = {line: i for i, line in enumerate(sorted({rating.line for rating in ratings}))}
    systems: dict[str, dict[str, Any]] = {name: {} for name in key["systems"]}
    means = {}
    for name, aspect in itertools.product(systems, ASPECTS):
        if own := [r for r in ratings if (r.system, r.aspect) == (name, aspect)]:
            numbers_Nx2 = np.zeros((len(place), 2))
            np.add.at(numbers_Nx2, [place[r.line] for r in own], [(r.value, 1) for r in own])
            totals, counts = bootstrap.sums(numbers_Nx2).T
            means[name, aspect] = totals / np.where(counts, counts, np.nan)
            observed, *resampled = means[name, aspect]
            systems[name][aspect] = {
                "mean": float(observed),
                "interval": bootstrap.interval(np.array(resampled), len(place)),
                "ratings": len(own),
                "kappa": agreement(own),
            }
    comparisons = []
    for (a, b), aspect in itertools.product(itertools.combinations(systems, 2), ASPECTS):
        if (a, aspect) in means and (b, aspect) in means:
            observed, *resampled = means[a, aspect] - means[b, aspect]
            p_value = bootstrap.p_value(observed, np.array(resampled), len(place))
            test = {"difference": float(observed), "p_value": p_value}
            comparisons.append({"a": a, "b": b, "aspect": aspect, **test})
    return {
        "format_version": FORMAT_VERSION,
        "scale": key["scale"],
        "inputs": len(place),
        "raters": len({rating.rater for rating in ratings}),
        "systems": systems,
        "comparisons": comparisons,
    }


def render(summary: Mapping[str, Any], style: str) -> str:
    if style == "json":
        return json.dumps(summary, indent=2)
    rows = [["System", "Aspect", "Mean", "Ratings", "Cohen's kappa"]]
    for name, aspects in summary["systems"].items():
        for aspect, found in aspects.items():
            kappa = "-" if found["kappa"] is None else f"{found['kappa']:.2f}"
            mean = with_interval(found["mean"], found["interval"], 2)
            rows.append([name, aspect, mean, f"{found['ratings']:,}", kappa])
    tests = [["System", "Minus", "Aspect", "Difference", "p"]] + [
        [t["a"], t["b"], t["aspect"], f"{t['difference']:+.2f}", f"{t['p_value']:.3f}"]
        for t in summary["comparisons"]
    ]
    parts = [table(rows, style == "markdown", 2)]
    parts += [table(tests, style == "markdown", 3)] * (len(tests) > 1)
    note = (
        f"{summary['raters']} raters, {summary['inputs']:,} inputs, from 1 to {summary['scale']}. "
        "± is half of a 95% interval, over resamples of the inputs."
    )
    return "\n\n".join([*parts, note])
