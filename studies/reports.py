"""Reads cells for a study's tables out of `pg-jax score`'s report."""

from collections.abc import Sequence

from pg_jax.evaluation.report import TITLES
from pg_jax.evaluation.tables import table, with_interval
from studies.study import Report

Row = tuple[str, str]  # A system, and which of its samples: first, mean, pick or oracle.


def score(report: Report, row: Row, measure: str) -> float:
    return _row(report, row)["scores"][measure]


def cells(report: Report, row: Row, measures: Sequence[str], digits: int = 1) -> list[str]:
    scores, intervals = (_row(report, row)[kind] for kind in ("scores", "intervals"))
    return [
        with_interval(scores[m], intervals[m], digits) if m in scores else "-" for m in measures
    ]


def difference(report: Report, first: Row, second: Row, measure: str, digits: int = 1) -> str:
    """The first row's score less the second's, with the paired test's p."""
    for test in report["comparisons"]:
        rows = [(test[end]["system"], test[end]["choice"]) for end in "ab"]
        if sorted(rows) == sorted([first, second]):
            value = test["differences"][measure] * (1 if rows[0] == first else -1)
            return f"{value:+.{digits}f} (p={test['p_values'][measure]:.3f})"
    raise KeyError(f"The report does not compare {first} with {second}.")


def titles(measures: Sequence[str]) -> list[str]:
    return [TITLES[measure] for measure in measures]


def section(heading: str, rows: Sequence[Sequence[str]], names: int, legend: str = "") -> str:
    return f"## {heading}\n\n{table(rows, markdown=True, names=names)}\n\n{legend}".strip()


def _row(report: Report, wanted: Row) -> Report:
    return next(row for row in report["rows"] if (row["system"], row["choice"]) == wanted)
