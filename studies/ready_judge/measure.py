"""Measures `check` on labelled pairs, by language and by how much the wording changed."""

import argparse
from collections import Counter

import numpy as np

import pg_jax
from pg_jax import ready
from pg_jax.data import readers
from pg_jax.data.examples import RIGHT
from pg_jax.data.formats import Reading
from pg_jax.evaluation.tables import table
from pg_jax.judge.checking import Checked
from studies import roc


def _reasons(
    title: str, results: list[Checked], right_N: np.ndarray, among_N: np.ndarray
) -> list[list[str]]:
    found = Counter((results[i].reason, bool(right_N[i])) for i in np.flatnonzero(among_N))
    reasons = sorted({reason for reason, _ in found if reason})
    rows = [[name, str(found[name, False]), str(found[name, True])] for name in reasons]
    return [[title, "Wrong", "Right"], *rows]


def main() -> None:
    parser = argparse.ArgumentParser("python -m studies.ready_judge.measure", description=__doc__)
    parser.add_argument("pairs", help="files with a source, a target, a label and perhaps a change")
    parser.add_argument("--judge", default=ready.JUDGE, help="empty for the word checks alone")
    flags = parser.parse_args()
    found = readers.read(flags.pairs, Reading(other_columns=True))
    pairs, results = sorted(found, key=lambda pair: pair.source_lang), list[Checked]()
    by_words = list[Checked]()
    for language in (languages := Counter(pair.source_lang for pair in pairs)):
        own = [(pair.source, pair.target) for pair in pairs if pair.source_lang == language]
        results += pg_jax.check(*zip(*own, strict=True), lang=language, judge=flags.judge)
        by_words += pg_jax.check(*zip(*own, strict=True), lang=language, judge=None)

    right_N = np.array([pair.label.lower() in RIGHT for pair in pairs])
    passed_N = np.array([result.passed for result in results])
    chances_N = np.array([result.confidence or float(result.passed) for result in results])
    groups = [{"all", pair.source_lang, dict(pair.others).get("change")} for pair in pairs]
    rows = [["Pairs", "Count", "Wrong passed", "Right passed", "AUC"]]
    for name in ("all", *languages, "light", "moderate", "bold"):
        if (own_N := np.array([name in group for group in groups])).any():
            shares = (roc.share(passed_N[own_N & label_N]) for label_N in (~right_N, right_N))
            area = roc.area_under_curve(chances_N[own_N], right_N[own_N])
            rows.append([name, f"{own_N.sum():,}", *shares, f"{area:.3f}"])
    failed = _reasons("Failed as", results, right_N, ~passed_N)
    unused = _reasons("Passed, but with no judge fails as", by_words, right_N, passed_N)
    for lines in (rows, failed, unused, roc.calibration(chances_N, right_N)):
        print(table(lines, markdown=True), end="\n\n")


if __name__ == "__main__":
    main()
