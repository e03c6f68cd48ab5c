"""The runs of the study. Every arm starts from the same generator."""

import random
from collections.abc import Mapping

from pg_jax.data import readers
from pg_jax.data.examples import POSITIVE
from studies import an_and_liu, quora
from studies.study import Study, System

GENERATOR, LONG_WARM_UP = "likelihood", "long_warm_up"
_WARM = "warm_reader"
_STEPS = 100
_HELD_OUT = 300  # Of each class.


def generator(study: Study) -> System:
    keys = {
        "data.train": quora.published_training(study),
        "data.validation": study.data / quora.FILES["validation"],
        "model.vectors": study.data / an_and_liu.VECTORS,
        "train.likelihood_steps": study.steps(7000),
        "train.steps": 0,
        "train.batch_size": 128,
        "train.eval_every": study.steps(500),
        "train.eval_sentences": 0,
    }
    return System("Likelihood", "mcwgan:small", keys)


def write_held_out(study: Study) -> None:
    """Validation's duplicates, and non-duplicates that the arms then leave out of training."""
    duplicates = quora.cases(study, "validation")
    train = readers.read(str(study.data / quora.FILES["train"]))
    others = [pair[:2] for pair in train if pair.label != POSITIVE]
    drawn = an_and_liu.short(random.Random(0).sample(others, min(len(others), 2 * _HELD_OUT)))
    lines = ["source\ttarget\tlabel"]
    for label, pairs in {"1": duplicates, "0": drawn}.items():
        lines += [f"{source}\t{target}\t{label}" for source, target in pairs[:_HELD_OUT]]
    study.write("held-out.tsv", "\n".join(lines))


def trials(study: Study) -> dict[str, System]:
    """One seed of each remedy. The last two, and the finalists, share one warm-up."""
    steps, warmup = study.steps(_STEPS), study.steps(300)
    paper = {"critic.reencode": False}
    # The two remedies that keep the paper's critic act in pre-training, so they get more of it.
    aligned = paper | {"train.likelihood_steps": study.steps(300), "optimizer.learning_rate": 2e-3}
    from_encoder = aligned | {"train.transcoder_from_encoder": True}
    matched = aligned | {"loss.code_matching": 1.0}
    alone, no_shuffling = {"critic.warmup_steps": warmup}, {"critic.shuffled_share": 0}
    hard, heavy = {"critic.steps": 3, "critic.hardest_of": 4}, {"loss.adversarial_weight": 10}
    rows: list[tuple[str, str, str, int, Mapping[str, object]]] = [
        ("paper", "The paper's critic", GENERATOR, steps, paper),
        ("from_encoder", "Transcoder from the encoder", GENERATOR, steps, from_encoder),
        ("matched", "Codes matched", GENERATOR, steps, matched),
        ("warm_critic", "Re-encoding: warm-up", GENERATOR, warmup + 1, alone | no_shuffling),
        ("reencoding", "Re-encoding", "warm_critic", steps, no_shuffling),
        (_WARM, "With shuffled fakes: warm-up", GENERATOR, warmup + 1, alone),
        ("hard", "Three critic steps, hard negatives", _WARM, 3 * steps, hard),
        ("heavy", "Ten times the weight, three times as long", _WARM, 3 * steps, heavy),
    ]
    return {row[0]: _arm(study, *row[1:]) for row in rows}


def finalists(study: Study) -> dict[str, System]:
    """For one seed, all three read the same batches. The weight is that of the best trial."""
    steps = study.steps(_STEPS)
    # Beta = 0.5 halves the weight of the positive class's distance, so its control must too.
    plain = {"loss.beta": 0, "loss.adversarial_weight": 5}
    return {
        "control": _arm(study, "No adversarial term", _WARM, steps, {"loss.adversarial_weight": 0}),
        "mcwgan": _arm(study, "MC-WGAN", _WARM, steps, {"loss.adversarial_weight": 10}),
        "beta_0": _arm(study, "Beta = 0", _WARM, steps, plain),
    }


def long_warm_up(study: Study) -> System:
    steps = study.steps(4000)
    keys = {"critic.warmup_steps": steps, "train.batch_size": 128, "train.eval_sentences": 0}
    return _arm(study, "With shuffled fakes: long warm-up", GENERATOR, steps + 1, keys)


def long_finalists(study: Study) -> dict[str, System]:
    """The finalists on 32 times the pairs, after `long_warm_up`."""
    longer = {
        "train.init_from": study.shared_folder / LONG_WARM_UP,
        "train.steps": study.steps(800),
        "train.batch_size": 128,
        "train.eval_sentences": 0,
    }
    return {
        name: arm._replace(keys={**arm.keys, **longer}) for name, arm in finalists(study).items()
    }


def _arm(study: Study, title: str, start: str, steps: int, keys: Mapping[str, object]) -> System:
    common = {
        "data.train": quora.published_training(study),
        "data.validation": study.shared_folder / "held-out.tsv",
        "data.store": study.shared_folder / "store",
        "train.init_from": study.shared_folder / start,
        "train.likelihood_steps": 0,
        "train.steps": steps,
        "train.batch_size": 32,
        "train.sorted_batches": 0,
        "train.eval_sentences": 0 if study.seed else 2 * _HELD_OUT,
        "train.sample_sentences": 0,
        "train.keep_best": "none",
        "train.checkpoint_every": 500,
        "critic.warmup_steps": 0,
        "loss.adversarial_weight": 1,
        "generator_optimizer.warmup_steps": 10,
    }
    return System(title, "mcwgan:small", common | dict(keys))
