"""An and Liu's Table 3: captions of one image as paraphrases, with random pairs as negatives."""

from collections.abc import Sequence

from pg_jax.data import readers
from studies import an_and_liu
from studies.an_and_liu import VECTORS
from studies.study import Study

CAPTIONS = "coco/captions.tsv.gz"
# BLEU / ROUGE-1 / ROUGE-2 / METEOR 1.5
PUBLISHED = {
    ("residual_lstm", "first"): "21.9 / 33.2 / 11.5 / 16.3",
    ("vae_svg", "mean"): "21.9 / 36.3 / 10.7 / 16.1",
    ("adversarial_nmt", "first"): "21.7 / 36.0 / 11.8 / 17.2",
    ("mcwgan", "mean"): "22.2 / 35.3 / 11.5 / 15.6",
    ("mcwgan", "oracle"): "27.8 / 48.4 / 22.9 / 22.8",
}


def split(study: Study) -> list[Sequence[str]]:
    """By image, into `parts`. The test cases are one pair of each test image."""
    parts = study.split([CAPTIONS], "--validation=0.01", "--test=0.06")
    by_image = {pair.image_id: pair[:2] for pair in readers.read(str(parts / "test.tsv"))}
    return an_and_liu.short(list(by_image.values()))


def run(study: Study) -> None:
    test = split(study)
    table = an_and_liu.systems(study, "parts/train.tsv", "parts/validation.tsv")
    about = "Split by image. The negative pairs are captions of two images, drawn at random."
    an_and_liu.publish(study, table, test, an_and_liu.run(study, table, test), PUBLISHED, about)


def main() -> None:
    for study in Study.for_each_seed(__doc__, [CAPTIONS, VECTORS]):
        run(study)


if __name__ == "__main__":
    main()
