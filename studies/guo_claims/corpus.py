"""The training files that the arms differ in."""

import dataclasses
import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

from pg_jax.data import readers
from pg_jax.data.formats.tables import write_row
from studies import guo
from studies.study import Study

QUESTIONS = "quora/train.tsv.gz"

Translations = dict[str, dict[str, list[str]]]  # By the English sentence, and then by language.


def write(study: Study) -> None:
    """Writes the files that every seed shares. The last one marks them as whole."""
    shared = dataclasses.replace(study, folder=study.shared_folder)
    if (shared.folder / "questions.txt").exists():
        return
    found: Translations = defaultdict(lambda: defaultdict(list))
    for text, other, language in guo.sides(study, "train", "en"):
        found[text]["en"] = [text]
        found[text][language].append(other)
    bilingual = _pairs(found, [("en", "es")])
    every_pair = _pairs(found, list(itertools.combinations(guo.LANGUAGES, 2)))
    as_many = random.Random(0).sample(every_pair, len(bilingual))
    header = "source", "target", "source_lang", "target_lang"
    for name, rows in {"bilingual": bilingual, "as_many": as_many}.items():
        shared.write(f"{name}.tsv", "".join(write_row(r, "\t") for r in [header, *rows]).rstrip())
    questions = (text for pair in readers.read(str(study.data / QUESTIONS)) for text in pair[:2])
    shared.write("questions.txt", "\n".join(sorted(set(questions))))


def _pairs(found: Translations, languages: Sequence[Iterable[str]]) -> list[tuple[str, ...]]:
    return [
        (source, target, a, b)
        for own in found.values()
        for a, b in languages
        for source, target in itertools.product(own[a], own[b])
    ]
