"""Fits a model's confidence to its labelled outputs, and stores the weights in the model.

    python -m studies.confidence MODEL labelled/en.tsv [--held-out] [--test=FILE] [--write]

Each file is named for the language of its outputs, and has a source, an output and a label.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import optimize, special

from pg_jax import Paraphraser, UserError, storage
from pg_jax.evaluation.tables import table
from pg_jax.judge.judge import Judge
from pg_jax.paraphrasing.confidence import Fit
from pg_jax.paraphrasing.likelihoods import OPTIONAL
from pg_jax.saved.model import is_exported, open_model
from pg_jax.text.folding import fold
from studies import labels, roc

FOLDS = 5
_PENALTY = 3.0
_PAIRS_AT_ONCE = 32


def features(
    model: Paraphraser,
    judge: Judge,
    terms: Sequence[str],
    files: Sequence[Path],
    held_out_only: bool,
) -> tuple[list[labels.Labelled], dict[str, np.ndarray]]:
    rows, found = [], []
    for file in files:
        own = [row for row in labels.read(file) if row.is_held_out or not held_out_only]
        pairs, language = [(row.source, row.output) for row in own], file.name.partition(".")[0]
        verdicts = judge.log_odds(pairs, _PAIRS_AT_ONCE).clip(-50)
        both = zip(verdicts, model.likelihoods(pairs, language, terms), strict=True)
        rows += own
        found += [{"judge": verdict} | likelihoods for verdict, likelihoods in both]
    return rows, {name: np.array([own[name] for own in found]) for name in found[0]}


def fit(x_NxF: np.ndarray, right_N: np.ndarray) -> np.ndarray:
    """Logistic regression, with a squared penalty on the standardised features' weights.

    Returns the intercept, and then each feature's weight.
    """
    mean_F, spread_F = x_NxF.mean(axis=0), np.where(np.ptp(x_NxF, axis=0), x_NxF.std(axis=0), 1)
    z_NxF = (x_NxF - mean_F) / spread_F

    def loss(parameters: np.ndarray) -> float:
        logits_N, penalty = log_odds(parameters, z_NxF), parameters[1:] @ parameters[1:] / 2
        return np.sum(np.logaddexp(0, logits_N) - right_N * logits_N) + _PENALTY * penalty

    best = optimize.minimize(loss, np.zeros(len(mean_F) + 1)).x
    weights_F = best[1:] / spread_F
    return np.r_[best[0] - weights_F @ mean_F, weights_F]


def log_odds(parameters: np.ndarray, x_NxF: np.ndarray) -> np.ndarray:
    return parameters[0] + x_NxF @ parameters[1:]


def cross_validated(x_NxF: np.ndarray, right_N: np.ndarray, sources: Sequence[str]) -> np.ndarray:
    """Each output's log odds, by weights that saw no output of its source."""
    distinct, index_N = np.unique(list(map(fold, sources)), return_inverse=True)
    fold_N = np.random.default_rng(0).permutation(len(distinct))[index_N] % FOLDS
    found_N = np.zeros(len(right_N))
    for own_N in (fold_N == number for number in range(FOLDS)):
        found_N[own_N] = log_odds(fit(x_NxF[~own_N], right_N[~own_N]), x_NxF[own_N])
    return found_N


def report(title: str, judge_N: np.ndarray, log_odds_N: np.ndarray, right_N: np.ndarray) -> None:
    alone, both = (roc.area_under_curve(x_N, right_N) for x_N in (judge_N, log_odds_N))
    print(f"{title}: {len(right_N):,} outputs, {1 - right_N.mean():.0%} bad.")
    print(f"AUC {both:.3f}, and {alone:.3f} by the judge alone.", end="\n\n")
    print(table(roc.calibration(special.expit(log_odds_N), right_N), markdown=True), end="\n\n")


def run(flags: argparse.Namespace) -> None:
    saved = open_model(flags.model)
    if not saved.judge or (flags.write and not is_exported(saved.folder)):
        raise UserError("The model needs a decode.judge, and for --write it must be an export.")
    model = Paraphraser.load(flags.model)
    judge = Judge(saved.judge, model.precision)
    rows, found = features(model, judge, flags.terms, flags.files, flags.held_out)
    x_NxF, right_N = np.stack([*found.values()], axis=1), np.array([row.right for row in rows])
    held_out_N = cross_validated(x_NxF, right_N, [row.source for row in rows])
    report("Cross-validated", found["judge"], held_out_N, right_N)
    parameters = fit(x_NxF, right_N)
    if flags.test:
        rows, found = features(model, judge, flags.terms, [flags.test], held_out_only=False)
        tested_N = log_odds(parameters, np.stack([*found.values()], axis=1))
        report(flags.test.name, found["judge"], tested_N, np.array([row.right for row in rows]))
    weights = dict(zip(["intercept", *found], parameters.round(4).tolist(), strict=True))
    intercept, of_the_judge = weights.pop("intercept"), weights.pop("judge")
    pivots = saved.config.decode.pivots
    stored = Fit(intercept, of_the_judge, weights, judge.sha256, pivots)._asdict()
    print(json.dumps(stored))
    if flags.write:
        record = saved.folder / "model.json"
        storage.write_json(record, storage.read_json(record) | {"confidence": stored})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("model", help="an exported model with a judge")
    add("files", type=Path, nargs="+", help="its labelled outputs, as in en.tsv")
    add("--held-out", action="store_true", help="use only the fifth that ready:judge never saw")
    add("--terms", nargs="*", choices=OPTIONAL, default=["forward"], help="likelihoods to weigh")
    add("--test", type=Path, help="more labelled outputs, which are only measured")
    add("--write", action="store_true", help="put the weights into the model")
    try:
        run(parser.parse_args())
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
