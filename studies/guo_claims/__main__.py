"""Gives each claim of Guo et al. a verdict. It takes --seeds=0,1,2 or more."""

import json
import statistics

from pg_jax import Paraphraser
from studies import guo, reading, reports
from studies.guo_claims import corpus, scores, verdicts
from studies.guo_claims.systems import systems
from studies.study import Study

Figures = dict[str, dict[str, float]]


def run(study: Study) -> Figures:
    guo.split(study)
    corpus.write(study)
    figures = {}
    for name, system in systems(study).items():
        if not (study.folder / f"{name}.figures.json").exists():
            study.train(name, system.config, system.keys, system.after)
        if name != "untrained":
            figures[name] = scores.of_run(study, name)
    return figures


def answers(study: Study) -> dict[str, list[reading.Answer]]:
    if not (file := study.folder / "one_step_and_round_trip.json").exists():
        inputs = (study.shared_folder / "clean.txt").read_text(encoding="utf-8").splitlines()
        model = Paraphraser.load(study.folder / "multilingual")
        study.write(file.name, json.dumps(scores.one_step_and_round_trip(model, inputs)))
    rows = json.loads(file.read_bytes())
    return {"one_step": [(a, b) for a, b, _ in rows], "round_trip": [(a, c) for a, _, c in rows]}


def by_run(seeds: list[Figures]) -> list[list[str]]:
    columns = {"late_fall": 1, "copies": 1, "foreign": 1, "meaning": 3, "round_trip_time": 2}
    rows = [["Run", *columns]]
    for name, first in seeds[0].items():
        cells = (
            verdicts.mean_and_spread([s[name][m] for s in seeds], digits) if m in first else "-"
            for m, digits in columns.items()
        )
        rows.append([name, *cells])
    return rows


def main() -> None:
    seeds, to_read = [], []
    for study in Study.for_each_seed(__doc__, guo.FILES):
        seeds.append(run(study))
        to_read.append(answers(study))
    folder, runs = study.shared_folder, reports.section("Runs", by_run(seeds), names=1)
    everything = (answer for seed in to_read for own in seed.values() for answer in own)
    if known := reading.labelled(everything, folder):
        for figures, seed in zip(seeds, to_read, strict=True):
            for name, own in seed.items():
                figures[name] = {"good": 100 * statistics.fmean(known[a] == "good" for a in own)}
    claims = reports.section("Claims", verdicts.rows(seeds), names=3)
    (folder / "tables.md").write_text(f"{claims}\n\n{runs}\n", encoding="utf-8")
    verdicts.plot(seeds, folder / "claims.png")
    print(folder / "tables.md", folder / "claims.png", sep="\n")


if __name__ == "__main__":
    main()
