"""What An and Liu's Tables 2 and 3 share: the systems, their budget, and the tables' layout."""

import json
import math
import random
from collections.abc import Mapping, Sequence

from pg_jax import methods
from pg_jax.evaluation import leaks
from pg_jax.evaluation.systems import COPY
from pg_jax.saved.workdir import Workdir
from pg_jax.text.tokenizers import Words
from studies import budget, curves, reports
from studies.reports import Row
from studies.study import Report, Study, System

VECTORS = "vectors/glove.6B.50d.30k.txt.gz"
DRAW = "--raw", "--n=10", "--batch-size=160"
MEASURES = "bleu", "ibleu", "rouge1", "rouge2", "meteor_nltk", "copy_rate"
_MAX_WORDS = 20
# For each stage: its key, its share of the time, and its steps a second on two Zen 4 cores,
# once compiled. The first stages were measured on captions; the later ones are estimates.
_STAGES = {
    "mcwgan": ("MC-WGAN", [("train.likelihood_steps", 0.8, 6.67), ("train.steps", 0.2, 0.85)]),
    "residual_lstm": ("Residual LSTM", [("train.steps", 1.0, 5.7)]),
    "vae_svg": ("VAE-SVG", [("train.steps", 1.0, 5.1)]),
    "adversarial_nmt": (
        "Adversarial NMT",
        [
            ("train.likelihood_steps", 0.8, 12.0),
            ("train.adversary_steps", 0.05, 4.0),
            ("train.steps", 0.15, 3.0),
        ],
    ),
}
_CHOICES = {"first": "First", "mean": "Mean", "pick": "Pick", "oracle": "Oracle"}


def systems(study: Study, train: str, validation: str, seconds: int) -> dict[str, System]:
    """Each gets steps worth the same time. One with later stages gives them a fifth of it."""
    common = {"data.train": train, "data.validation": validation, "data.store": "store"}
    common |= {"model.vectors": str(study.data / VECTORS)}
    quiet = {"train.eval_sentences": 0, "train.sample_sentences": 0, "train.keep_best": "none"}
    table = {}
    for name, (title, stages) in _STAGES.items():
        steps = {key: study.steps(round(seconds * share * rate)) for key, share, rate in stages}
        first = next(iter(steps.values()))
        keys = {**common, **quiet, **steps, "train.eval_every": math.ceil(first / 4)}
        if name == "vae_svg":
            keys["loss.annealing_steps"] = math.ceil(first / 2)
        table[name] = System(title, f"{name}:small", keys)
    return table


def few(study: Study, pairs: Sequence[Sequence[str]], count: int = 300) -> str:
    """Writes a small validation file, as a pass over a whole one would rival the training."""
    chosen = random.Random(0).sample(pairs, min(count, len(pairs)))
    study.write("few.tsv", "\n".join(map("\t".join, [("source", "target"), *chosen])))
    return "few.tsv"


def short(cases: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """As in the paper, only those with no sentence of over 20 words."""
    counter = Words(json.dumps({"languages": [], "words": []}).encode())
    return [case for case in cases if max(map(len, counter.encode(case))) <= _MAX_WORDS]


def run(study: Study, table: Mapping[str, System], cases: Sequence[Sequence[str]]) -> Report:
    study.write_cases("test", cases)
    for name, system in table.items():
        study.train(name, system.config, system.keys)
        study.draw("test", name, name, *DRAW)
    own = {system.title: curves.validation_loss(study.folder / n) for n, system in table.items()}
    curves.plot(own, study.folder / "curves.png")
    return study.score("test", list(table), "--lowercase")


def publish(
    study: Study,
    table: Mapping[str, System],
    cases: Sequence[Sequence[str]],
    report: Report,
    published: Mapping[Row, str],
    *opening: str,
) -> None:
    sections = [*opening, scores(report, table, published), differences(report, table)]
    sections += [budgets(study, table, cases), samples(study, cases)]
    study.write("tables.md", "\n\n".join(sections))
    print(study.folder / "tables.md", study.folder / "curves.png", sep="\n")


def scores(report: Report, table: Mapping[str, System], published: Mapping[Row, str]) -> str:
    rows = [["System", "Output", *reports.titles(MEASURES), "Published"]]
    rows.append(["Copying the input", "", *reports.cells(report, (COPY, "first"), MEASURES), ""])
    for name, system in table.items():
        for choice in _CHOICES:
            title = system.title if choice == "first" else ""
            cells = reports.cells(report, (name, choice), MEASURES)
            rows.append([title, _CHOICES[choice], *cells, published.get((name, choice), "")])
    legend = (
        "Published is BLEU / ROUGE-1 / ROUGE-2 / METEOR 1.5, at full size and on An and Liu's own "
        "split. That METEOR cannot be compared with NLTK's. No row has over "
        f"{max(row['scores']['wrong_language_rate'] for row in report['rows']):.1f}% of its "
        "outputs in a wrong language."
    )
    return reports.section(f"Scores on {report['inputs']:,} test inputs", rows, 2, legend)


def differences(report: Report, table: Mapping[str, System]) -> str:
    """MC-WGAN against the baselines, on like rows."""
    baselines = "residual_lstm", "vae_svg", "adversarial_nmt"
    pairs = [(name, choice) for choice in ("oracle", "pick", "mean") for name in baselines]
    measures = "bleu", "ibleu", "rouge1"
    rows = [["MC-WGAN less", "Output", *reports.titles(measures)]] + [
        [table[name].title, _CHOICES[choice]]
        + [reports.difference(report, ("mcwgan", choice), (name, choice), m) for m in measures]
        for name, choice in pairs
    ]
    return reports.section("Paired differences", rows, names=2)


def budgets(study: Study, table: Mapping[str, System], cases: Sequence[Sequence[str]]) -> str:
    header = "System, Minutes, Weights, Pairs read, Test cases touched, Last loss, Late fall, Flat"
    legend = (
        "Weights and pairs are the generator's, without a critic or its negative pairs. A test "
        "case is touched if a training pair of any label has one of its sentences. The loss is on "
        "validation pairs, in nats a token. Its late fall is over the last quarter of the "
        f"likelihood stage, and flat is under {curves.FLAT:.0%}."
    )
    rows = [[system.title, *_budget(study, name, cases)] for name, system in table.items()]
    return reports.section("Budgets", [header.split(", "), *rows], 1, legend)


def samples(study: Study, cases: Sequence[Sequence[str]]) -> str:
    """As in Tables 5 and 6, but drawn at random."""
    gan, rival = study.outputs("test", "mcwgan"), study.first_outputs("test", "adversarial_nmt")
    chosen = random.Random(0).sample(range(len(cases)), min(8, len(cases)))
    rows = [["Input", "Reference", "MC-WGAN, z1", "z2", "z3", "Adversarial NMT"]]
    rows += [[*cases[i][:2], *[*gan[i], "", "", ""][:3], rival[i]] for i in chosen]
    return reports.section("Samples", rows, names=6)


def _budget(study: Study, name: str, cases: Sequence[Sequence[str]]) -> list[str]:
    workdir = Workdir(study.folder / name)
    tokenizer, stores = workdir.tokenizer(), workdir.stores()
    method = methods.build(workdir.config(), tokenizer)
    seen = leaks.seen({text for case in cases for text in case}, tokenizer, [stores["train"]])
    touched = sum(not seen.isdisjoint(case) for case in cases)
    curve = curves.validation_loss(study.folder / name)
    fall = curves.late_fall(curve, method.stages[0].steps)
    verdict = ["-", "-"] if fall is None else [f"{fall:.1%}", "yes" if fall < curves.FLAT else "no"]
    minutes = f"{curves.minutes(study.folder / name):.1f}"
    counts = minutes, *budget.weights_and_pairs(study.folder / name), f"{touched:,}"
    return [*counts, f"{curve[max(curve)]:.3f}", *verdict]
