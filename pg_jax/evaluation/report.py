"""Writes the scores as tables for a terminal, as Markdown or as JSON."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pg_jax.evaluation import bootstrap, choices
from pg_jax.evaluation.tables import plain, table, with_interval

_GROUPS = {
    "Against the references": {
        "bleu": "BLEU",
        "ibleu": "iBLEU",
        "chrf": "chrF",
        "rouge1": "ROUGE-1",
        "rouge2": "ROUGE-2",
        "rougeL": "ROUGE-L",
        "meteor_nltk": "METEOR (NLTK)",
    },
    "Against the input": {
        "copy_rate": "Copies %",
        "input_bleu": "Input BLEU",
        "numbers_kept": "Numbers kept %",
        "vector_extrema": "Vector Extrema",
        "meaning": "Meaning",
        "confidence": "Confidence",
    },
    "The outputs alone": {
        "empty_rate": "Empty %",
        "wrong_language_rate": "Wrong language %",
        "fluency": "Fluency",
        "distinct_2": "Distinct-2",
        "inverse_self_bleu": "Inverse Self-BLEU",
    },
}
TITLES = {name: title for group in _GROUPS.values() for name, title in group.items()}
_FINE = ("vector_extrema", "meaning", "confidence", "fluency", "distinct_2", "inverse_self_bleu")
_COMPARED = ("bleu", "ibleu", "rougeL", "vector_extrema", "meaning", "confidence")
_CHOICES = {
    choices.FIRST: "first of {}",
    choices.MEAN: "mean of {}",
    choices.PICK: "reference-free pick of {}",
    choices.ORACLE: "oracle of {}",
}


def render(report: Mapping[str, Any], style: str) -> str:
    if style == "json":
        return json.dumps(report, indent=2)
    markdown = style == "markdown"
    tables = [table(rows, markdown, names=2) for rows in (*_scores(report), *_tests(report))]
    notes = [f"- {plain(note, markdown)}" for note in _notes(report)]
    return "\n\n".join([*tables, "\n".join(notes)])


def _scores(report: Mapping[str, Any]) -> Iterator[list[list[str]]]:
    def cell(row: Mapping[str, Any], name: str) -> str:
        if name not in row["scores"]:
            return "missing" if name in report["missing"] else "-"
        return with_interval(row["scores"][name], row["intervals"][name], _digits(name))

    for heading, all_titles in _GROUPS.items():
        titles = {k: v for k, v in all_titles.items() if k != "confidence" or k in report["about"]}
        if titles.keys() - report["missing"].keys():
            yield [[heading, "Sample", *titles.values()]] + [
                [row["system"], _label(row), *(cell(row, name) for name in titles)]
                for row in report["rows"]
            ]


def _tests(report: Mapping[str, Any]) -> Iterator[list[list[str]]]:
    """Of first samples. JSON has all the others."""
    tests = [t for t in report["comparisons"] if t["a"]["choice"] == t["b"]["choice"] == "first"]
    if names := [name for name in _COMPARED if all(name in t["differences"] for t in tests)]:
        yield [["First samples of", "Minus", *map(TITLES.__getitem__, names)]] + [
            [t["a"]["system"], t["b"]["system"]]
            + [f"{t['differences'][n]:+.{_digits(n)}f} (p={t['p_values'][n]:.3f})" for n in names]
            for t in tests
        ]


def _notes(report: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"{report['inputs']:,} inputs in {report['language']}. ± is half of a 95% interval, and p "
        f"is from a paired test, both on {bootstrap.RESAMPLES:,} resamples of the inputs."
    )
    for kind, joint in {"about": ": ", "missing": " missing: "}.items():
        names = [name for name in TITLES if name in report[kind]]
        for note, alike in itertools.groupby(names, report[kind].get):
            yield f"{', '.join(TITLES[name] for name in alike)}{joint}{note}."
    for system, options in report.get("decoding", {}).items():
        yield f"{system} was decoded with {', '.join(f'{k}={v}' for k, v in options.items())}."
    yield from report.get("warnings", [])


def _label(row: Mapping[str, Any]) -> str:
    return _CHOICES[row["choice"]].format(row["samples"]) if row["samples"] > 1 else "only"


def _digits(name: str) -> int:
    return 3 if name in _FINE else 1
