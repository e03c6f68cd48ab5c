"""An and Liu's Table 2 on Quora, with the same training time for every system."""

from collections.abc import Sequence

from pg_jax.data import readers
from studies import an_and_liu
from studies.an_and_liu import VECTORS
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


def published_training(study: Study) -> str:
    """With `withheld`, as in the usual split, most test pairs share a sentence with these."""
    return ",".join(str(study.data / FILES[part]) for part in ("train", "withheld"))


def cases(study: Study, part: str) -> list[Sequence[str]]:
    return an_and_liu.short([pair[:2] for pair in readers.read(str(study.data / FILES[part]))])


def run(study: Study) -> None:
    validation, test = an_and_liu.few(study, cases(study, "validation")), cases(study, "test")
    table = an_and_liu.systems(study, published_training(study), validation, seconds=150)
    about = "Trained on `train` and `withheld`, less the pairs with a validation sentence."
    an_and_liu.publish(study, table, test, an_and_liu.run(study, table, test), PUBLISHED, about)


def main() -> None:
    for study in Study.for_each_seed(__doc__, [*FILES.values(), VECTORS]):
        run(study)


if __name__ == "__main__":
    main()
