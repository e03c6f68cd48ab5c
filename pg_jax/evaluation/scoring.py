"""Scores systems side by side, with a row for copying the input, intervals and paired tests."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pg_jax.data import files
from pg_jax.evaluation import bootstrap, choices
from pg_jax.evaluation.measures import (
    Measure,
    Measured,
    MissingError,
    extrema,
    faults,
    fluency,
    meaning,
    meteor,
    rouge,
)
from pg_jax.evaluation.measures.bleu import Bleu, chrf
from pg_jax.evaluation.systems import (
    COPY,
    Case,
    Output,
    System,
    warn_if_tokenised,
    without_inputs_as_references,
)
from pg_jax.pretrained import hub

FORMAT_VERSION = 1
_NEED_REFERENCES = ("bleu", "chrf", "rouge", "meteor")

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Settings:
    language: str = "en"
    lowercase: bool = False
    languages: Sequence[str] = ()  # Those in play, if they are known.
    wordnet: str | None = None
    vectors: str | None = None
    fluency: str | None = None
    encoder: str | None = None
    judge: str | None = None


class _Row(NamedTuple):
    system: str
    choice: str
    samples: int
    scores: dict[str, np.ndarray]  # On the inputs as they are, and then on each resample.


def score(cases: Sequence[Case], systems: Sequence[System], settings: Settings) -> dict[str, Any]:
    """The report of docs/evaluation.md."""
    cases = without_inputs_as_references(cases)
    if len({max(map(len, system.samples)) for system in systems} - {1}) > 1:
        log.warning("The systems have unequal numbers of samples: compare only their first ones.")
    warn_if_tokenised(cases, systems, settings.language)
    systems = [*systems, System(COPY, [[case.source] for case in cases])]
    places: dict[Output, int] = {}  # An output that comes again is measured once.
    samples_at = [
        [
            [places.setdefault(Output(case, text), len(places)) for text in texts]
            for case, texts in rows
        ]
        for rows in (zip(cases, system.samples, strict=True) for system in systems)
    ]
    bleu = Bleu(settings.language, settings.lowercase, [case.source for case in cases])
    measured, about, missing = _measure(list(places), bleu, settings)
    rows = []
    for system, at in zip(systems, samples_at, strict=True):
        chosen, diversity = choices.choose(cases, system, at, measured, bleu)
        for choice, weights_NxO in chosen.items():
            parts = [(weights_NxO @ m.numbers_NxK, m) for m in measured.values()]
            parts += [(diversity.numbers_NxK, diversity)] * (choice == choices.MEAN)
            rows.append(_Row(system.name, choice, max(map(len, at)), _scores(parts)))

    described = [_describe(row, len(cases)) for row in rows]
    return {
        "format_version": FORMAT_VERSION,
        "inputs": len(cases),
        "language": settings.language,
        **described[0]["scores"],
        "rows": described,
        "comparisons": [
            _compare(*pair, len(cases)) for pair in itertools.combinations(rows, 2) if _alike(*pair)
        ],
        "about": about,
        "missing": missing,
    }


def require_files(settings: Settings) -> None:
    """So that a wrong name shows before a long draw."""
    for spec in filter(None, (settings.vectors, settings.fluency)):
        if not spec.startswith("tfds:"):
            files.expand(spec)
    if settings.wordnet:
        meteor.wordnet_folder(settings.wordnet)
    if settings.encoder:
        hub.find(settings.encoder, "config.json")
    if settings.judge:
        from pg_jax.saved.model import base_of_judge  # It imports JAX.

        hub.find(base_of_judge(settings.judge), "config.json")


def _measure(
    outputs: list[Output], bleu: Bleu, settings: Settings
) -> tuple[dict[str, Measured], dict[str, str], dict[str, str]]:
    """The measures, and for each score, what it is or why it is missing."""
    language, measured = settings.language, dict[str, Measured]()
    # Those that read a user's file come first, so that a mistake in it shows early.
    measures: dict[str, Measure] = {
        "vector_extrema": partial(extrema.relevance, path=settings.vectors),
        "fluency": partial(fluency.fluency, spec=settings.fluency, language=language),
        "meteor_nltk": partial(meteor.meteor, language=language, folder=settings.wordnet),
        "meaning": partial(meaning.meaning, name=settings.encoder),
        "input_bleu": bleu.against_input,
        "bleu ibleu": lambda outputs: bleu.against_references(outputs, measured["input_bleu"]),
        "chrf": partial(chrf, lowercase=settings.lowercase),
        "rouge1 rouge2 rougeL": rouge.rouge,
        "copy_rate empty_rate numbers_kept": faults.faults,
        "wrong_language_rate": partial(
            faults.wrong_language, language=language, among=settings.languages
        ),
    }
    if settings.judge:
        measures["confidence"] = partial(
            meaning.confidence, judge=settings.judge, language=language
        )
    about, missing = dict[str, str](), dict[str, str]()
    for names, measure in measures.items():
        try:
            if names.startswith(_NEED_REFERENCES) and not outputs[0].case.references:
                raise MissingError("there are no references")
            measured[names] = found = measure(outputs)
            about |= dict.fromkeys(found.scores if found.about else [], found.about)
        except MissingError as error:
            missing |= dict.fromkeys(names.split(), str(error))
    return measured, about, missing


def _scores(parts: Sequence[tuple[np.ndarray, Measured]]) -> dict[str, np.ndarray]:
    sums_RxK = bootstrap.sums(np.concatenate([numbers for numbers, _ in parts], axis=1))
    edges = np.cumsum([numbers.shape[1] for numbers, _ in parts])
    scores = {
        name: np.array([function(sums) for sums in own_RxK])
        for own_RxK, (_, measured) in zip(np.split(sums_RxK, edges[:-1], 1), parts, strict=True)
        for name, function in measured.scores.items()
    }
    return {name: values for name, values in scores.items() if not np.isnan(values[0])}


def _describe(row: _Row, inputs: int) -> dict[str, Any]:
    return row._asdict() | {
        "scores": {name: float(values[0]) for name, values in row.scores.items()},
        "intervals": {name: bootstrap.interval(v[1:], inputs) for name, v in row.scores.items()},
    }


def _alike(a: _Row, b: _Row) -> bool:
    return a.system != b.system and (a.choice == b.choice or 1 in (a.samples, b.samples))


def _compare(a: _Row, b: _Row, inputs: int) -> dict[str, Any]:
    apart = {name: a.scores[name] - b.scores[name] for name in a.scores if name in b.scores}
    return {
        "a": {"system": a.system, "choice": a.choice},
        "b": {"system": b.system, "choice": b.choice},
        "differences": {name: float(values[0]) for name, values in apart.items()},
        "p_values": {name: bootstrap.p_value(v[0], v[1:], inputs) for name, v in apart.items()},
    }
