"""An and Liu's Table 2 with its missing ablations, and a language model on leak-free data."""

import random
from collections.abc import Sequence

from pg_jax.data import readers
from pg_jax.data.examples import fold
from pg_jax.evaluation.systems import COPY
from studies import an_and_liu, reports
from studies.an_and_liu import DRAW, MEASURES, VECTORS, System
from studies.study import Study

FILES = {part: f"quora/{part}.tsv.gz" for part in ("train", "withheld", "validation", "test")}
# BLEU / ROUGE-1 / ROUGE-2 / METEOR 1.5
PUBLISHED = {
    ("residual_lstm", "first"): "29.6 / 58.9 / 30.7 / 31.6",
    ("vae_svg", "mean"): "26.6 / 50.9 / 23.4 / 26.4",
    ("adversarial_nmt", "first"): "30.6 / 56.0 / 31.0 / 33.6",
    ("mcwgan", "mean"): "27.5 / 56.5 / 27.8 / 28.1",
    ("mcwgan", "oracle"): "32.3 / 62.7 / 36.1 / 33.2",
}
DECODINGS = {
    "sampling": (),
    "beams": ("--beams=10",),
    "cool": ("--temperature=0.5", "--difference=0.2"),
}


def systems(study: Study) -> dict[str, System]:
    train, withheld, validation, _ = (study.data / name for name in FILES.values())
    table = an_and_liu.systems(study, f"{train},{withheld}", str(validation))
    gan = table["mcwgan"]
    plain = gan._replace(title="MC-WGAN, beta = 0", keys={**gan.keys, "loss.beta": 0})
    return table | {"beta_0": plain}


def cases(study: Study, part: str) -> list[Sequence[str]]:
    return an_and_liu.short([pair[:2] for pair in readers.read(str(study.data / FILES[part]))])


def leak_free(study: Study, system: System, test: Sequence[Sequence[str]]) -> list[str]:
    """The decoding is chosen on validation pairs. Only the chosen one meets the test pairs."""
    keys = {**system.keys, "data.train": study.data / FILES["train"]}
    study.train("leak_free", system.config, keys)
    tested = {fold(text) for case in test for text in case}
    validation = [c for c in cases(study, "validation") if tested.isdisjoint(map(fold, c))]
    study.write_cases("validation", random.Random(0).sample(validation, min(500, len(validation))))
    for name, flags in DECODINGS.items():
        study.draw("validation", name, "leak_free", *DRAW, *flags)
    tried = study.score("validation", list(DECODINGS), "--lowercase")
    best = max(DECODINGS, key=lambda name: reports.score(tried, (name, "pick"), "ibleu"))
    study.write_cases("clean", test)
    study.draw("clean", best, "leak_free", *DRAW, *DECODINGS[best])
    report = study.score("clean", [best], "--lowercase")

    def row(part: str, name: str) -> list[str]:
        scored = tried if part == "Validation" else report
        output = " ".join(DECODINGS[name]) or "The defaults"
        return [part, output, *reports.cells(scored, (name, "pick"), MEASURES)]

    rows = [["Pairs", "Decoding", *reports.titles(MEASURES)]]
    rows += [row("Validation", name) for name in DECODINGS] + [row("Test", best)]
    rows.append(["Test", "Copying the input", *reports.cells(report, (COPY, "first"), MEASURES)])
    return [
        reports.section("Without leaks, by the reference-free pick", rows, names=2),
        an_and_liu.budgets(study, {"leak_free": system}, test),
    ]


def main() -> None:
    study = Study.from_flags(__doc__, [*FILES.values(), VECTORS])
    table, test = systems(study), cases(study, "test")
    report = an_and_liu.run(study, table, test)
    sections = [
        "Trained on `train` and `withheld`, less the pairs with a validation sentence.",
        an_and_liu.scores(report, table, PUBLISHED),
        an_and_liu.differences(report, table, ["beta_0"]),
        an_and_liu.budgets(study, table, test),
        an_and_liu.samples(study, test),
    ]
    study.write("tables.md", "\n\n".join(sections))
    study.write("leak_free.md", "\n\n".join(leak_free(study, table["lm"], test)))
    print(*(study.folder / name for name in ("tables.md", "curves.png", "leak_free.md")), sep="\n")


if __name__ == "__main__":
    main()
