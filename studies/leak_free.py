"""A pretrained language model, tuned on Quora pairs that share no sentence with the test."""

import random
from collections.abc import Sequence

from pg_jax.evaluation.systems import COPY
from pg_jax.text.folding import fold
from studies import an_and_liu, quora, reports
from studies.an_and_liu import DRAW, MEASURES
from studies.study import Report, Study, System

FILES = [quora.FILES[part] for part in ("train", "validation", "test")]
DECODINGS = {
    "sampling": ("--temperature=0.6", "--difference=0"),
    "steered": ("--temperature=0.6", "--difference=0.2"),
    "beams": ("--beams=10", "--difference=0.2"),
}
_TUNING_CASES, _TEST_CASES = 200, 600


def tuning_cases(study: Study, test: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The validation pairs share some sentences with the test pairs. These do not."""
    tested = {fold(text) for case in test for text in case}
    apart = [c for c in quora.cases(study, "validation") if tested.isdisjoint(map(fold, c))]
    return random.Random(0).sample(apart, min(_TUNING_CASES, len(apart)))


def scored(study: Study, part: str, cases: Sequence[Sequence[str]], names: list[str]) -> Report:
    study.write_cases(part, cases)
    for name in names:
        study.draw(part, name, "lm", *DRAW, *DECODINGS[name])
    return study.score(part, names, "--lowercase")


def run(study: Study) -> None:
    test = quora.cases(study, "test")
    tuning, steps = tuning_cases(study, test), study.steps(200)
    validation = an_and_liu.few(study, tuning, 50)
    keys: dict[str, object] = {"data.train": study.data / FILES[0], "data.validation": validation}
    keys |= {"data.max_tokens": 24, "train.steps": steps, "train.eval_every": -(-steps // 4)}
    keys |= {"train.sample_sentences": 0, "train.real_token_share": 0.8, "decode.judge": ""}
    system = System("SmolLM2-135M", "lm:quickstart", keys)
    study.train("lm", system.config, system.keys)
    tried = scored(study, "validation", tuning, list(DECODINGS))
    test = random.Random(0).sample(test, min(_TEST_CASES, len(test)))
    best = max(DECODINGS, key=lambda name: reports.score(tried, (name, "pick"), "ibleu"))
    final = scored(study, "test", test, [best])

    rows = [["Pairs", "Decoding", *reports.titles(MEASURES)]]
    for part, report, names in [("validation", tried, list(DECODINGS)), ("test", final, [best])]:
        pairs = f"{report['inputs']:,} {part}"
        rows.append([pairs, "Copying the input", *reports.cells(report, (COPY, "first"), MEASURES)])
        for name in names:
            flags = " ".join(DECODINGS[name])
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
