"""Fits a judge's confidence to labelled outputs, and reports how well it does on unseen inputs.

    python -m studies.confidence labels.tsv --output=runs/confidence [--write]

A line of the file is a source, an output and a label: good, trivial or bad. The first two count
as right. A fourth cell is ignored. A source's outputs come in the order in which `generate` gave
them. Outputs that fail a word check are left out, as the judge never sees them.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, special, stats

from pg_jax.cli.job_flags import keep_compiled_programs
from pg_jax.errors import UserError
from pg_jax.evaluation.tables import table
from pg_jax.judge import confidence
from pg_jax.judge.checking import check
from pg_jax.judge.confidence import Chances, Fit
from pg_jax.judge.judge import MULTILINGUAL, Judge
from pg_jax.nn import quantization
from pg_jax.text.folding import fold
from studies.labels import Labelled, read

FOLDS = 5
_EDGES = (0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
_THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
_PAIRS_BETWEEN_SAVES = 64


def features(
    rows: list[Labelled], judge: str, precision: str, cache: Path
) -> list[dict[str, float]]:
    both_ways = zip(rows, chances(rows, judge, precision, cache), strict=True)
    return [confidence.features(row.source, row.output, *both) for row, both in both_ways]


def chances(
    rows: list[Labelled], judge: str, precision: str, cache: Path
) -> list[tuple[Chances, Chances]]:
    """Keeps them in `cache`, as they are the slow part, so that other features may change."""
    saved = json.loads(cache.read_bytes()) if cache.exists() else {}
    known = saved.setdefault(f"{judge} in {precision}", {})
    both_ways = dict.fromkeys(pair for a, b, *_ in rows for pair in ((a, b), (b, a)))
    if missing := [pair for pair in both_ways if "\t".join(pair) not in known]:
        model = Judge(judge, precision)
        for start in range(0, len(missing), _PAIRS_BETWEEN_SAVES):
            pairs = missing[start : start + _PAIRS_BETWEEN_SAVES]
            known |= zip(map("\t".join, pairs), model.chances(pairs, len(pairs)), strict=True)
            cache.with_suffix(".draft").write_text(json.dumps(saved))
            cache.with_suffix(".draft").replace(cache)
    return [(Chances(*known[f"{a}\t{b}"]), Chances(*known[f"{b}\t{a}"])) for a, b, *_ in rows]


def fit(x_NxF: np.ndarray, right_N: np.ndarray, names: Sequence[str], penalty: float) -> Fit:
    """Logistic regression, with a squared penalty on the weights of the standardised features."""
    mean_F, spread_F = x_NxF.mean(axis=0), np.where(np.ptp(x_NxF, axis=0), x_NxF.std(axis=0), 1)
    z_NxF = (x_NxF - mean_F) / spread_F

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights_F = parameters[1:]
        logits_N = parameters[0] + z_NxF @ weights_F
        errors_N = special.expit(logits_N) - right_N
        value = np.sum(np.logaddexp(0, logits_N) - right_N * logits_N)
        gradient = np.r_[errors_N.sum(), errors_N @ z_NxF + penalty * weights_F]
        return value + penalty * weights_F @ weights_F / 2, gradient

    best = optimize.minimize(loss, np.zeros(len(names) + 1), jac=True, method="L-BFGS-B").x
    weights_F = best[1:] / spread_F
    return Fit(
        float(best[0] - weights_F @ mean_F), dict(zip(names, weights_F.tolist(), strict=True))
    )


def folds(sources: Sequence[str]) -> np.ndarray:
    """All the outputs of one source fall in one fold."""
    distinct, index_N = np.unique(list(map(fold, sources)), return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[index_N] % FOLDS


def held_out(
    x_NxF: np.ndarray, right_N: np.ndarray, fold_N: np.ndarray, names: Sequence[str], penalty: float
) -> np.ndarray:
    """Each output's confidence, by weights that were fitted on the other folds."""
    chances_N = np.zeros(len(right_N))
    for own_N in (fold_N == number for number in range(FOLDS)):
        fitted = fit(x_NxF[~own_N], right_N[~own_N], names, penalty)
        chances_N[own_N] = [fitted.chance(dict(zip(names, x, strict=True))) for x in x_NxF[own_N]]
    return chances_N


def area_under_curve(values_N: np.ndarray, right_N: np.ndarray) -> float:
    """The chance that a right output has a higher value than a bad one. A tie counts half."""
    wins = stats.mannwhitneyu(values_N[right_N], values_N[~right_N]).statistic
    return float(wins / right_N.sum() / (~right_N).sum())


def trade(rows: list[Labelled], chances_N: np.ndarray, least: float) -> tuple[int, float]:
    """How many inputs have an output that passes, and the bad share of their first such outputs."""
    first: dict[str, bool] = {}
    for row, chance in zip(rows, chances_N, strict=True):
        if chance >= least:
            first.setdefault(row.source, row.right)
    return len(first), 1 - sum(first.values()) / len(first) if first else np.nan


def calibration(chances_N: np.ndarray, right_N: np.ndarray) -> list[list[str]]:
    lines = [["Confidence", "Outputs", "Mean confidence", "Right", "95% interval"]]
    band_N = np.digitize(chances_N, _EDGES[1:-1])
    for band in np.unique(band_N):
        own_N = band_N == band
        test = stats.binomtest(int(right_N[own_N].sum()), int(own_N.sum()))
        low, high = test.proportion_ci(method="wilson")
        shares = (
            f"{chances_N[own_N].mean():.2f}",
            f"{test.statistic:.2f}",
            f"{low:.2f} to {high:.2f}",
        )
        lines.append([f"{_EDGES[band]} to {_EDGES[band + 1]}", f"{own_N.sum():,}", *shares])
    return lines


def plot(rows: list[Labelled], inputs: int, rankings: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((5.5, 3.6), layout="constrained")
    axes = figure.add_subplot()
    for name, chances_N in rankings.items():
        # The last few answers are left out, as their share is mostly noise.
        bars = np.quantile(chances_N, np.linspace(0, 0.95, 60))
        answered, bad = np.array([trade(rows, chances_N, least) for least in bars]).T
        axes.plot(100 * answered / inputs, 100 * bad, label=name)
    axes.set(xlabel="Inputs answered, %", ylabel="Bad answers, %", xlim=(0, 100), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(linewidth=0.3, alpha=0.6)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def study(arguments: argparse.Namespace) -> str:
    everything = read(arguments.labels)
    checked = check([r.source for r in everything], [r.output for r in everything], judge=None)
    rows = [row for row, result in zip(everything, checked, strict=True) if result.passed]
    right_N, fold_N = np.array([r.right for r in rows], bool), folds([r.source for r in rows])
    if min(len(set(fold_N[right_N])), len(set(fold_N[~right_N]))) < 2:
        raise UserError(f"{arguments.labels} needs right and bad outputs, each of several sources.")
    arguments.output.mkdir(parents=True, exist_ok=True)
    precision = quantization.choose_precision(arguments.precision, quantization.LARGE)
    found = features(rows, arguments.judge, precision, arguments.output / "chances.json")
    columns = {name: np.array([one[name] for one in found]) for name in found[0]}
    names = arguments.features.split(",") if arguments.features else list(columns)
    for name in set(names) - set(columns):
        raise UserError(f"{name!r} is not a feature. They are {', '.join(columns)}.")

    x_NxF = np.stack([columns[name] for name in names], axis=1)
    chances_N = held_out(x_NxF, right_N, fold_N, names, arguments.penalty)
    fitted, area = (
        fit(x_NxF, right_N, names, arguments.penalty),
        area_under_curve(chances_N, right_N),
    )
    inputs = len({row.source for row in everything})
    rankings = {"Confidence, held out": chances_N, "Agreement": columns["entailment_lesser"]}
    plot(rows, inputs, rankings, arguments.output / "trade.png")
    if arguments.write:
        fits = json.loads(confidence.WEIGHTS_FILE.read_bytes())
        fits[arguments.judge] = fitted._asdict() | {"outputs": len(rows), "held_out_area": area}
        confidence.WEIGHTS_FILE.write_text(json.dumps(fits, indent=2) + "\n")

    areas = [["Feature", "Area under the curve", "Weight for one standard deviation"]]
    for name, values_N in columns.items():
        weight = f"{fitted.weights[name] * values_N.std():+.2f}" if name in names else "-"
        areas.append([name, f"{area_under_curve(values_N, right_N):.3f}", weight])
    areas.append(["The combination, held out", f"{area:.3f}", "-"])
    trades = [["--min-confidence", "Inputs answered", "Bad answers"]]
    for least in _THRESHOLDS:
        answered, bad = trade(rows, chances_N, least)
        trades.append([str(least), f"{answered / inputs:.1%}", f"{bad:.1%}" if answered else "-"])
    summary = (
        f"{len(rows):,} of {len(everything):,} outputs of {inputs:,} inputs pass the word checks, "
        f"and {(~right_N).sum():,} of those are bad. An area below 0.5 marks a sign of bad outputs."
    )
    tables = (areas, calibration(chances_N, right_N), trades)
    return "\n\n".join([summary, *(table(lines, True, names=1) for lines in tables)])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("labels", type=Path, help="a TSV of source, output and label")
    add("--output", type=Path, required=True, help="a folder for the cache and the plot")
    add("--judge", default=MULTILINGUAL)
    add("--precision", choices=quantization.PRECISIONS, default="auto")
    add("--features", help="comma-separated (default: all)")
    add("--penalty", type=float, default=3.0, help="on the squared weights (default: 3)")
    add("--write", action="store_true", help="put the weights into the package")
    keep_compiled_programs()
    try:
        print(study(parser.parse_args(argv)))
    except UserError as error:
        print(error, file=sys.stderr)
        raise SystemExit(error.status) from None


if __name__ == "__main__":
    main()
