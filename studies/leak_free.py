"""The best system of the Quora table, trained on pairs that share no sentence with the test."""

import random
from collections.abc import Sequence

from pg_jax.evaluation.systems import COPY
from pg_jax.text.folding import fold
from studies import an_and_liu, quora, reports
from studies.an_and_liu import DRAW, MEASURES
from studies.study import Report, Study

FILES = [quora.FILES[part] for part in ("train", "validation", "test")]
DECODINGS = {
    "sampling": (),
    "beams": ("--beams=10",),
    "cool": ("--temperature=0.5", "--difference=0.2"),
}


def tuning_cases(study: Study, test: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The validation pairs share some sentences with the test pairs. These do not."""
    tested = {fold(text) for case in test for text in case}
    apart = [c for c in quora.cases(study, "validation") if tested.isdisjoint(map(fold, c))]
    return random.Random(0).sample(apart, min(500, len(apart)))


def scored(study: Study, part: str, cases: Sequence[Sequence[str]], names: list[str]) -> Report:
    study.write_cases(part, cases)
    for name in names:
        study.draw(part, name, "lm", *DRAW, *DECODINGS[name])
    return study.score(part, names, "--lowercase")


def run(study: Study) -> None:
    train, validation, _ = (str(study.data / name) for name in FILES)
    system, test = an_and_liu.systems(study, train, validation)["lm"], quora.cases(study, "test")
    study.train("lm", system.config, system.keys)
    tried = scored(study, "validation", tuning_cases(study, test), list(DECODINGS))
    best = max(DECODINGS, key=lambda name: reports.score(tried, (name, "pick"), "ibleu"))
    final = scored(study, "test", test, [best])

    rows = [["Pairs", "Decoding", *reports.titles(MEASURES)]]
    for part, report, names in [("validation", tried, list(DECODINGS)), ("test", final, [best])]:
        pairs = f"{report['inputs']:,} {part}"
        rows.append([pairs, "Copying the input", *reports.cells(report, (COPY, "first"), MEASURES)])
        for name in names:
            flags = " ".join(DECODINGS[name]) or "The defaults"
            rows.append(["", flags, *reports.cells(report, (name, "pick"), MEASURES)])
    sections = [
        reports.section("The reference-free pick of 10", rows, names=2),
        an_and_liu.budgets(study, {"lm": system}, test),
    ]
    study.write("tables.md", "\n\n".join(sections))
    print(study.folder / "tables.md")


def main() -> None:
    for study in Study.for_each_seed(__doc__, FILES):
        run(study)


if __name__ == "__main__":
    main()
