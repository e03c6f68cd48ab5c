"""Draws a run's outputs, with no checks and no ranking but the model's own."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pg_jax import Paraphraser
from studies import guo
from studies.guo_claims.systems import systems
from studies.study import Study

SENTENCES = 200
TEMPERATURES = 0.5, 0.75, 1.0, 1.25, 1.5
WAYS = {"one_step": None, "round_trip": "es"}
_BEAMS, _SAMPLES = 8, 4

Texts = list[list[str]]  # For each input.


class Outputs(NamedTuple):
    inputs: list[str]
    beams: dict[str, Texts]  # For each way. The best comes first.
    samples: dict[str, list[Texts]]  # For each way, and then each temperature.


def of_run(study: Study, name: str) -> Outputs:
    """They are kept in the study's folder. A run that has them is not needed again."""
    if not (file := study.folder / f"{name}.outputs.json").exists():
        system = systems(study)[name]
        study.train(name, system.config, system.keys)
        inputs = guo.everyday(study, "test", "en", SENTENCES)
        study.write(file.name, json.dumps(draw(Paraphraser.load(study.folder / name), inputs)))
    return Outputs(*json.loads(file.read_bytes()))


def draw(model: Paraphraser, inputs: Sequence[str]) -> Outputs:
    def raw(via: str | None, **options: Any) -> Texts:
        return model.paraphrase(inputs, raw=True, via=via, **options)

    beams = {way: raw(via, n=_BEAMS, beams=_BEAMS) for way, via in WAYS.items()}
    samples = {
        way: [raw(via, n=_SAMPLES, top_k=3, temperature=t) for t in TEMPERATURES]
        for way, via in WAYS.items()
    }
    return Outputs(list(inputs), beams, samples)
