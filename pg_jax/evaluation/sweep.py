"""Guo et al.'s Figure 3: relevance against diversity, one point for each temperature."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from etils import epath
from matplotlib.figure import Figure

from pg_jax import storage
from pg_jax.errors import UserError
from pg_jax.evaluation import choices, models, spreadsheets
from pg_jax.evaluation.report import TITLES

Point = dict[str, Any]

FILES = ("sweep.csv", "sweep.json", "sweep.pdf", "sweep.png")
_DIVERSITY = ("distinct_2", "inverse_self_bleu")
_RELEVANCE = {"vector_extrema": "Relevance (Vector Extrema)", "meaning": "Meaning (cosine)"}
# Okabe and Ito's, which stay apart for the colour-blind. Markers keep them apart in print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv*PX"
_STYLE: Any = {"font.size": 8, "pdf.fonttype": 42, "text.parse_math": False}


def run(
    trial: models.Trial, labels: Sequence[str], temperatures: Sequence[float], folder: epath.Path
) -> None:
    """`labels` gives each model's name in the legend."""
    if not trial.settings.vectors and not trial.settings.encoder:
        raise UserError("Relevance needs --vectors=FILE, as in the paper, or --encoder.")
    if trial.options["n"] < 2:
        raise UserError("Diversity needs --n=2 or more.")
    report = models.evaluate(trial, {f" at {t}": {"temperature": t} for t in temperatures})
    rows = {row["system"]: row for row in report["rows"] if row["choice"] == choices.FIRST}
    rows |= {row["system"]: row for row in report["rows"] if row["choice"] == choices.MEAN}
    points = [
        point_of(label, temperature, rows[f"{path} at {temperature}"])
        for path, label in zip(trial.paths, labels, strict=True)
        for temperature in temperatures
    ]
    columns = list(dict.fromkeys(name for point in points for name in point))
    cells = [[point.get(name) for name in columns] for point in points]
    spreadsheets.write(folder / "sweep.csv", [columns, *cells])
    storage.write_json(folder / "sweep.json", report)
    with matplotlib.rc_context(_STYLE):
        figure = plot(points)
        for kind in ("pdf", "png"):
            figure.savefig(str(folder / f"sweep.{kind}"), dpi=300)


def plot(points: Sequence[Point]) -> Figure:
    """Two columns of a paper wide. Bars are 95% intervals, and numbers are temperatures."""
    relevance = [name for name in _RELEVANCE if name in points[0]] or list(_RELEVANCE)[:1]
    figure = Figure((6.8, 0.4 + 2.4 * len(relevance)), layout="constrained")
    grid = figure.subplots(len(relevance), 2, squeeze=False, sharey="row")
    names = list(dict.fromkeys(point["model"] for point in points))
    for axes, (y, x) in zip(grid.flat, itertools.product(relevance, _DIVERSITY), strict=True):
        lines = []
        for name, colour, marker in zip(
            names, itertools.cycle(_COLOURS), itertools.cycle(_MARKERS)
        ):
            own = [p for p in points if p["model"] == name and x in p and y in p]
            xs, ys = ([point[axis] for point in own] for axis in (x, y))
            lines += axes.plot(xs, ys, color=colour, marker=marker, markersize=4, linewidth=1.2)
            bars = {"color": colour, "linewidth": 0.6, "alpha": 0.5}
            axes.hlines(ys, *([p[f"{x}_{end}"] for p in own] for end in ("low", "high")), **bars)
            axes.vlines(xs, *([p[f"{y}_{end}"] for p in own] for end in ("low", "high")), **bars)
            # All lines have the same temperatures, and the labels of close lines would collide.
            labelled = own if name == names[0] else []
            for point in labelled[:1] + labelled[1:][-1:]:
                look = {"xytext": (4, 3), "textcoords": "offset points", "size": 6, "color": colour}
                axes.annotate(f"T={point['temperature']:g}", (point[x], point[y]), **look)
        axes.set(xlabel=TITLES[x], ylabel=_RELEVANCE[y] if x == _DIVERSITY[0] else None)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(linewidth=0.3, alpha=0.6)
        axes.margins(0.08)
    figure.legend(lines, names, loc="outside upper center", ncols=3, frameon=False)
    return figure


def point_of(label: str, temperature: float, row: Mapping[str, Any]) -> Point:
    point = {"model": label, "temperature": temperature, "samples": row["samples"]}
    for name in filter(row["scores"].__contains__, TITLES):
        values = row["scores"][name], *row["intervals"][name]
        ends = name, f"{name}_low", f"{name}_high"
        point |= {end: round(value, 4) for end, value in zip(ends, values, strict=True)}
    return point
