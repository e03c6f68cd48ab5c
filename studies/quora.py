"""An and Liu's Table 2 on Quora, with the two ablations that it lacks."""

from collections.abc import Sequence

from pg_jax.data import readers
from studies import an_and_liu
from studies.an_and_liu import VECTORS
from studies.study import Study, System

FILES = {part: f"quora/{part}.tsv.gz" for part in ("train", "withheld", "validation", "test")}
# BLEU / ROUGE-1 / ROUGE-2 / METEOR 1.5
PUBLISHED = {
    ("residual_lstm", "first"): "29.6 / 58.9 / 30.7 / 31.6",
    ("vae_svg", "mean"): "26.6 / 50.9 / 23.4 / 26.4",
    ("adversarial_nmt", "first"): "30.6 / 56.0 / 31.0 / 33.6",
    ("mcwgan", "mean"): "27.5 / 56.5 / 27.8 / 28.1",
    ("mcwgan", "oracle"): "32.3 / 62.7 / 36.1 / 33.2",
}


def systems(study: Study) -> dict[str, System]:
    train, withheld, validation, _ = (study.data / name for name in FILES.values())
    table = an_and_liu.systems(study, f"{train},{withheld}", str(validation))
    gan = table["mcwgan"]
    # Beta = 0.5 halves the weight of the positive class's distance, so its control must too.
    keys = {**gan.keys, "loss.beta": 0, "loss.adversarial_weight": 0.5}
    plain = gan._replace(title="MC-WGAN, beta = 0", keys=keys)
    return table | {"beta_0": plain}


def cases(study: Study, part: str) -> list[Sequence[str]]:
    return an_and_liu.short([pair[:2] for pair in readers.read(str(study.data / FILES[part]))])


def run(study: Study) -> None:
    table, test = systems(study), cases(study, "test")
    about = "Trained on `train` and `withheld`, less the pairs with a validation sentence."
    an_and_liu.publish(study, table, test, an_and_liu.run(study, table, test), PUBLISHED, about)


def main() -> None:
    for study in Study.for_each_seed(__doc__, [*FILES.values(), VECTORS]):
        run(study)


if __name__ == "__main__":
    main()
