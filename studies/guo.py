"""What the studies of Guo et al. share: the translations, and the sentences held out of them."""

import random
from collections.abc import Iterator

from pg_jax.data import readers
from studies.study import Study

FILES = [
    f"parallel/tatoeba.{pair}.tsv.gz"
    for pair in ("en-es", "en-ru", "en-zh", "es-ru", "es-zh", "ru-zh", "en-de", "en-fr")
]
PAPER_LANGUAGES = "en,es,ru,zh"
LANGUAGES = f"{PAPER_LANGUAGES},de,fr"
DATA = {"data.train": "parts/train.tsv", "data.validation": "parts/validation.tsv"}


def split(study: Study) -> None:
    """A held-out sentence is in no training pair, of any two languages."""
    study.split(FILES, "--by=sentence", "--validation=3000", "--test=3000")


def sides(study: Study, part: str, language: str) -> Iterator[tuple[str, str, str]]:
    """Each sentence in that language, with its translation and the translation's language."""
    for pair in readers.read(str(study.folder / f"parts/{part}.tsv")):
        if pair.source_lang == language:
            yield pair.source, pair.target, pair.target_lang
        if pair.target_lang == language:
            yield pair.target, pair.source, pair.source_lang


def everyday(study: Study, part: str, language: str, count: int, most: int = 12) -> list[str]:
    """Drawn at random from those of 3 to `most` words."""
    found = {text for text, *_ in sides(study, part, language)}
    short = sorted(text for text in found if 3 <= len(text.split()) <= most)
    return random.Random(0).sample(short, min(count, len(short)))


def translations(study: Study, part: str, source: str, target: str) -> list[tuple[str, str]]:
    """One for each sentence."""
    found = {text: other for text, other, lang in sides(study, part, source) if lang == target}
    return sorted(found.items())
