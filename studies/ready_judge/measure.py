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


def main() -> None:
    parser = argparse.ArgumentParser("python -m studies.ready_judge.measure", description=__doc__)
    parser.add_argument("pairs", help="files with a source, a target, a label and perhaps a change")
    parser.add_argument("--judge", default=ready.JUDGE, help="empty for the word checks alone")
    flags = parser.parse_args()
    found = readers.read(flags.pairs, Reading(other_columns=True))
    pairs, results = sorted(found, key=lambda pair: pair.source_lang), list[Checked]()
    for language in (languages := Counter(pair.source_lang for pair in pairs)):
        own = [(pair.source, pair.target) for pair in pairs if pair.source_lang == language]
        results += pg_jax.check(*zip(*own, strict=True), lang=language, judge=flags.judge)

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
    failed = Counter(zip((result.reason for result in results), right_N.tolist(), strict=True))
    reasons = sorted({reason for reason, _ in failed if reason})
    by_reason = [[name, str(failed[name, False]), str(failed[name, True])] for name in reasons]
    by_reason.insert(0, ["Failed as", "Wrong", "Right"])
    for lines in (rows, by_reason, roc.calibration(chances_N, right_N)):
        print(table(lines, markdown=True), end="\n\n")


if __name__ == "__main__":
    main()
