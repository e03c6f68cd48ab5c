"""Measures a run. Each measure has a value for each input, or NaN where it does not apply."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from nltk import edit_distance

from pg_jax import ready
from pg_jax.evaluation.measures import fluency
from pg_jax.evaluation.systems import Case, Output
from pg_jax.judge.judge import Judge, chance
from pg_jax.judge.trivial import is_trivial
from pg_jax.nn import quantization
from pg_jax.text.words import words
from studies import guo
from studies.guo_claims.outputs import TEMPERATURES, WAYS, Outputs
from studies.reading import Answer
from studies.study import Study

_FLUENCY_SENTENCES = 60_000


def answers(outputs: Outputs) -> dict[str, list[Answer]]:
    """`best` is the likeliest real rewrite. The two ways' outputs are equally far from an input."""
    found: dict[str, list[Answer]] = {name: [] for name in ("best", *WAYS)}
    for source, *ways in zip(outputs.inputs, *(outputs.beams[way] for way in WAYS), strict=True):
        direct, back = ([text for text in own if not is_trivial(source, text)] for own in ways)
        texts = "".join(direct[:1]), *equally_far(source, direct, back)
        for own, text in zip(found.values(), texts, strict=True):
            own.append((source, text))
    return found


def equally_far(source: str, one: Sequence[str], other: Sequence[str]) -> tuple[str, str]:
    """Of two lists, best first, the best two that edit as many words. Both are empty if none do."""

    def distance(text: str) -> int:
        return edit_distance(words(source), words(text))

    ranked = [
        (i + j, a, b)
        for i, a in enumerate(one)
        for j, b in enumerate(other)
        if distance(a) == distance(b)
    ]
    return min(ranked)[1:] if ranked else ("", "")


class Measures:
    def __init__(self, study: Study, found: Sequence[Answer], labels: Mapping[Answer, str]):
        """`found` has every run's answers."""
        self._labels, found = labels, sorted({answer for answer in found if answer[1]})
        self._passed = _passed(study, found)
        english, others = set[str](), set[str]()
        for text, other, _ in guo.sides(study, "train", "en"):
            english.add(text)
            others.update(words(other))
        self._foreign = others - {word for text in english for word in words(text)}
        sample = np.random.default_rng(0).permutation(sorted(english))[:_FLUENCY_SENTENCES]
        study.write("fluency.txt", "\n".join(sample))
        scored = [Output(Case(source), text) for source, text in found]
        sums_Nx2 = fluency.fluency(scored, str(study.folder / "fluency.txt"), "en").numbers_NxK
        self._fluency = dict(zip(found, sums_Nx2[:, 0] / sums_Nx2[:, 1].clip(1), strict=True))

    def of(self, outputs: Outputs) -> dict[str, np.ndarray]:
        found, values = answers(outputs), {}
        for name, own in found.items():
            # With no output, a run fails that input. With no fair pair, the ways are not compared.
            none = 0 if name == "best" else np.nan
            values[f"{name} good"] = [
                100 * (self._labels[a] == "good") if a[1] else none for a in own
            ]
            values[f"{name} passed"] = [100 * self._passed[a] if a[1] else none for a in own]
        values["fluency"] = [self._fluency.get(answer, np.nan) for answer in found["best"]]
        samples = outputs.samples["one_step"][TEMPERATURES.index(1.0)]
        values["foreign"] = [
            100 * np.mean([bool(self._foreign & ({*words(t)} - {*words(source)})) for t in own])
            for source, own in zip(outputs.inputs, samples, strict=True)
        ]
        return {name: np.array(own, float) for name, own in values.items()}


def _passed(study: Study, found: Sequence[Answer]) -> dict[Answer, bool]:
    """The judge's verdicts, which are kept in the study's folder."""
    file = study.folder / "judged.json"
    known = {(a, b): ok for a, b, ok in json.loads(file.read_bytes())} if file.exists() else {}
    if new := [answer for answer in found if answer not in known]:
        judge = Judge(ready.JUDGE, quantization.choose_precision("auto", quantization.LARGE))
        passed = chance(judge.log_odds(new, batch_size=64)) >= judge.min_confidence
        known |= dict(zip(new, passed.tolist(), strict=True))
        study.write(file.name, json.dumps([[*answer, ok] for answer, ok in known.items()]))
    return known
