"""Trains MC-WGAN's generator at length on Quora, and asks what an adversarial stage adds to it."""

import dataclasses
import random
from collections.abc import Mapping

from pg_jax.evaluation.measures.faults import is_copy
from pg_jax.evaluation.systems import COPY
from studies import an_and_liu, curves, quora, reading, reports
from studies.adversarial import arms, classes, figure
from studies.adversarial.arms import GENERATOR
from studies.study import Report, Study, System

TEMPERATURES = 0.3, 0.6
MEASURES = "bleu", "ibleu", "copy_rate", "inverse_self_bleu"
_DRAW_FOUR = "--raw", "--n=4", "--batch-size=256"
_LOGGED = {
    "Loss": "loss",
    "iBLEU": "ibleu",
    "Gap: output": "gap/generated",
    "Reference": "gap/reference",
    "Shuffled": "gap/shuffled",
    "Cosine": "gradient_cosine",
}


def train(study: Study, table: Mapping[str, System]) -> None:
    for name, system in table.items():
        study.train(name, system.config, system.keys)


def diagnoses(study: Study, table: Mapping[str, System]) -> str:
    rows = [["Arm", *_LOGGED, "Area"]]
    for name, system in table.items():
        run = study.folder / name
        logged = [curves.logged(run, f"validation/{tag}") for tag in _LOGGED.values()]
        figures = [*(curve[max(curve)] for curve in logged), classes.critic_area(run)]
        rows.append([system.title, *(f"{figure:.3f}" for figure in figures)])
    overlap = classes.overlap_area(study.folder / next(iter(table)))
    legend = f"Area is for duplicates against non-duplicates. Word overlap has {overlap:.3f}."
    return reports.section("On held-out pairs", rows, 1, legend)


def published_setting(study: Study) -> str:
    study.write_cases("ten", quora.cases(study, "test"))
    for name in (names := [GENERATOR, "mcwgan"]):
        study.draw("ten", name, name, *an_and_liu.DRAW)
    table = {name: System(name, "", {}) for name in names}
    return an_and_liu.scores(study.score("ten", names, "--lowercase"), table, quora.PUBLISHED)


def score_four_outputs(study: Study, names: list[str]) -> Report:
    """The first seed also samples from the control, to trace its trade of quality for variety."""
    study.write_cases("test", quora.cases(study, "test"))
    for name in names:
        study.draw("test", name, name, *_DRAW_FOUR)
    swept = {f"control-{t}": t for t in TEMPERATURES if not study.seed}
    for name, temperature in swept.items():
        study.draw("test", name, "control", *_DRAW_FOUR, f"--temperature={temperature}")
    return study.score("test", [*names, *swept], "--lowercase")


def means(report: Report) -> str:
    names = dict.fromkeys(row["system"] for row in report["rows"] if row["system"] != COPY)
    rows = [["Arm", *reports.titles(MEASURES), "iBLEU less the control's"]]
    for name in names:
        own, control = (name, "mean"), ("control", "mean")
        gain = "" if own == control else reports.difference(report, own, control, "ibleu", 2)
        rows.append([name, *reports.cells(report, own, MEASURES, 2), gain])
    return reports.section("Means of four outputs for each test input", rows, 1)


def label_counts(study: Study, names: list[str]) -> str:
    """For 200 test inputs, of the first output that is no copy. Empty until all are labelled."""
    inputs = study.inputs("test")
    chosen, found = random.Random(0).sample(range(len(inputs)), min(200, len(inputs))), {}
    for name in names:
        outputs = study.outputs("test", name)
        changed = {i: [text for text in outputs[i] if not is_copy(text, inputs[i])] for i in chosen}
        found[name] = [(inputs[i], "".join(texts[:1])) for i, texts in changed.items()]
    if not (known := reading.labelled((a for own in found.values() for a in own), study.folder)):
        return ""
    rows = [[name, *reading.cells(answers, known)] for name, answers in found.items()]
    return reports.section("Read", [["Arm", *reading.HEADER], *rows], 1)


def main() -> None:
    for study in Study.for_each_seed(__doc__, [*quora.FILES.values(), an_and_liu.VECTORS]):
        shared = dataclasses.replace(study, folder=study.shared_folder, seed=0)
        arms.write_held_out(shared)
        train(shared, {GENERATOR: arms.generator(shared)} | arms.trials(shared))
        train(study, finalists := arms.finalists(study))
        sections = [means(score_four_outputs(study, list(finalists)))]
        if not study.seed:
            sections += diagnoses(study, arms.trials(study) | finalists), published_setting(study)
            sections.append(label_counts(study, list(finalists)))
        figure.plot(shared.folder)
        study.write("tables.md", "\n\n".join(sections))
        print(study.folder / "tables.md")


if __name__ == "__main__":
    main()
