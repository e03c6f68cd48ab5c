"""What a run is measured by."""

import json
import statistics
import time
from collections.abc import Iterable, Sequence
from typing import Any

from nltk import edit_distance

from pg_jax import Paraphraser
from pg_jax.cli.scoring_flags import ENCODER
from pg_jax.data import readers
from pg_jax.evaluation.measures import Measured, faults, fluency, meaning
from pg_jax.evaluation.systems import Case, Output
from pg_jax.saved.workdir import Workdir
from pg_jax.text.words import words
from studies import curves
from studies.study import Study

_PAPERS_SAMPLING: dict[str, Any] = {"n": 2, "raw": True, "top_k": 3, "temperature": 1.0}
_BEAMS = 8


def of_run(study: Study, name: str) -> dict[str, float]:
    """They are kept in the study's folder, so that a study that resumes does not draw again."""
    if (file := study.folder / f"{name}.figures.json").exists():
        return json.loads(file.read_bytes())
    model, clean = Paraphraser.load(study.folder / name), _lines(study, "clean")

    def outputs(inputs: Sequence[str]) -> list[Output]:
        drawn = zip(clean, model.paraphrase(inputs, **_PAPERS_SAMPLING), strict=True)
        return [Output(Case(source), text) for source, own in drawn for text in own]

    found, foreign = outputs(clean), _foreign_words(study)
    figures = {
        "foreign": _percent(not foreign.isdisjoint(words(text)) for _, text in found),
        "copies": _percent(faults.is_copy(text, case.source) for case, text in found),
    }
    if not name.endswith("early"):
        text = str(study.shared_folder / "fluency.txt")
        start = Workdir(study.folder / name).config().train.monolingual_steps
        curve = curves.after(curves.validation_loss(study.folder / name), start)
        figures["late_fall"] = 100 * (curves.late_fall(curve, max(curve)) or 0)
        figures |= _total(meaning.meaning(found, ENCODER))
        figures |= _total(fluency.fluency(found, text, "en"))
    if name.startswith(("multilingual", "noise")):
        repaired = outputs(_lines(study, "damaged"))
        figures["damaged_meaning"] = _total(meaning.meaning(repaired, ENCODER))["meaning"]
    if name == "multilingual":
        figures["round_trip_time"] = _time_of_a_round_trip(model, clean)
    study.write(file.name, json.dumps(figures))
    return figures


def one_step_and_round_trip(
    model: Paraphraser, inputs: Sequence[str]
) -> list[tuple[str, str, str]]:
    """Each input with an output of each kind. An input with no fair pair is left out."""
    search: dict[str, Any] = {"n": _BEAMS, "beams": _BEAMS, "raw": True}
    both = model.paraphrase(inputs, **search), model.paraphrase(inputs, via="es", **search)
    pairs = [(text, equally_far(text, *own)) for text, *own in zip(inputs, *both, strict=True)]
    return [(text, *pair) for text, pair in pairs if pair]


def equally_far(source: str, one: Sequence[str], other: Sequence[str]) -> tuple[str, str] | None:
    """Of two lists, best first, the best two that edit as many words, and are no copies."""

    def distance(text: str) -> int:
        return edit_distance(words(source), words(text))

    ranked = [
        (i + j, a, b)
        for i, a in enumerate(one)
        for j, b in enumerate(other)
        if distance(a) == distance(b) > 0
    ]
    return min(ranked)[1:] if ranked else None


def _time_of_a_round_trip(model: Paraphraser, inputs: Sequence[str]) -> float:
    """Over that of one step. The two take turns, and the first round only compiles."""

    def seconds(via: str | None) -> float:
        start = time.perf_counter()
        model.paraphrase(inputs, n=1, raw=True, temperature=0, via=via)
        return time.perf_counter() - start

    return statistics.median([seconds("es") / seconds(None) for _ in range(6)][1:])


def _foreign_words(study: Study) -> set[str]:
    """An identifier would let one foreign word in a sentence pass."""
    english, others = set(words(" ".join(_lines(study, "fluency")))), set[str]()
    for name in ("multilingual", "bilingual"):
        for pair in readers.read(str(study.shared_folder / f"{name}.tsv")):
            (english if pair.source_lang == "en" else others).update(words(pair.source))
            others.update(words(pair.target))
    return {word for word in others - english if len(word) > 1}


def _lines(study: Study, name: str) -> list[str]:
    return (study.shared_folder / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def _percent(flags: Iterable[bool]) -> float:
    return 100 * statistics.fmean(flags)


def _total(measured: Measured) -> dict[str, float]:
    sums = measured.numbers_NxK.sum(axis=0)
    return {name: float(score(sums)) for name, score in measured.scores.items()}
