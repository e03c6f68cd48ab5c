"""Gives each claim of Guo et al. a verdict, and draws the paper's Figure 3. Give --seeds=0,1,2."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from pg_jax.evaluation import choices, scoring, sweep
from pg_jax.evaluation.systems import Case, System
from studies import an_and_liu, guo, reading, reports
from studies.guo_claims import corpus, measures, outputs, verdicts
from studies.guo_claims.outputs import Outputs
from studies.guo_claims.systems import systems
from studies.study import Study

_CURVES = {
    "Full system": ("full", "one_step"),
    "Round trip": ("full", "round_trip"),
    "No noise": ("no_noise", "one_step"),
    "Pre-trained": ("pretrained", "one_step"),
    "Bilingual": ("bilingual", "one_step"),
}


def figure_3(runs: Mapping[str, Outputs], vectors: Path, path: Path) -> None:
    drawn = {
        (label, temperature): samples
        for label, (run, way) in _CURVES.items()
        for temperature, samples in zip(outputs.TEMPERATURES, runs[run].samples[way], strict=True)
    }
    cases = [Case(text) for text in runs["full"].inputs]
    found = [System(str(key), samples) for key, samples in drawn.items()]
    report = scoring.score(cases, found, scoring.Settings(vectors=str(vectors)))
    rows = {row["system"]: row for row in report["rows"] if row["choice"] == choices.MEAN}
    sweep.plot([sweep.point_of(*key, rows[str(key)]) for key in drawn]).savefig(path, dpi=130)


def main() -> None:
    seeds = []
    for study in Study.for_each_seed(__doc__, [*guo.FILES, corpus.QUESTIONS, an_and_liu.VECTORS]):
        guo.split(study)
        corpus.write(study)
        seeds.append({name: outputs.of_run(study, name) for name in systems(study)})
    study = dataclasses.replace(study, folder=study.shared_folder, seed=0)
    figure_3(seeds[0], study.data / an_and_liu.VECTORS, study.folder / "figure-3.png")
    kinds = (measures.answers(run).values() for seed in seeds for run in seed.values())
    answers = [answer for kind in kinds for own in kind for answer in own]
    if labels := reading.labelled(answers, study.folder):
        measure = measures.Measures(study, answers, labels)
        values = [{name: measure.of(run) for name, run in seed.items()} for seed in seeds]
        each = verdicts.one_step_claims({name: run.title for name, run in systems(study).items()})
        tables = {"Claims": verdicts.rows(values), "One step": verdicts.rows(values, each)}
        sections = (reports.section(title, rows, names=3) for title, rows in tables.items())
        study.write("tables.md", "\n\n".join(sections))
        print(study.folder / "tables.md", study.folder / "figure-3.png", sep="\n")


if __name__ == "__main__":
    main()
