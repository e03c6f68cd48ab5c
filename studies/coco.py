"""An and Liu's Table 3: captions of one image as paraphrases, with random pairs as negatives."""

import random
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pg_jax.data import readers
from studies import an_and_liu
from studies.an_and_liu import VECTORS
from studies.study import Study, System

CAPTIONS = "coco/captions.tsv.gz"
_IMAGES = 1000
# BLEU / ROUGE-1 / ROUGE-2 / METEOR 1.5
PUBLISHED = {
    ("residual_lstm", "first"): "21.9 / 33.2 / 11.5 / 16.3",
    ("vae_svg", "mean"): "21.9 / 36.3 / 10.7 / 16.1",
    ("adversarial_nmt", "first"): "21.7 / 36.0 / 11.8 / 17.2",
    ("mcwgan", "mean"): "22.2 / 35.3 / 11.5 / 15.6",
    ("mcwgan", "oracle"): "27.8 / 48.4 / 22.9 / 22.8",
}


def split(study: Study) -> list[Sequence[str]]:
    """By image, into `parts`. A test case is five captions of one image."""
    parts = study.split([CAPTIONS], "--validation=0.01", "--test=0.06")
    captions: dict[str, set[str]] = defaultdict(set)
    for pair in readers.read(str(parts / "test.tsv")):
        captions[pair.image_id].update(pair[:2])
    rng = random.Random(0)
    cases = [rng.sample(sorted(own), 5) for own in captions.values() if len(own) >= 5]
    return an_and_liu.short(rng.sample(cases, len(cases)))[:_IMAGES]


def with_one_reference(
    study: Study, table: Mapping[str, System], cases: Sequence[Sequence[str]]
) -> str:
    study.write_cases("one", [case[:2] for case in cases])
    for name in table:
        shutil.copy(study.folder / f"test.{name}.jsonl", study.folder / f"one.{name}.jsonl")
    scores = an_and_liu.scores(study.score("one", list(table), "--lowercase"), table, PUBLISHED)
    return f"# With one reference\n\n{scores}\n\n# With four references"


def run(study: Study) -> None:
    test = split(study)
    pairs = [pair[:2] for pair in readers.read(str(study.folder / "parts/validation.tsv"))]
    table = an_and_liu.systems(study, "parts/train.tsv", an_and_liu.few(study, pairs), seconds=72)
    report = an_and_liu.run(study, table, test)
    about = "Split by image. The negative pairs are captions of two images, drawn at random."
    one = with_one_reference(study, table, test)
    an_and_liu.publish(study, table, test, report, PUBLISHED, about, one)


def main() -> None:
    for study in Study.for_each_seed(__doc__, [CAPTIONS, VECTORS]):
        run(study)


if __name__ == "__main__":
    main()
