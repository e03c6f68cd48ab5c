"""What the studies of Guo et al. share: the translations, and the sentences held out of them."""

import dataclasses
import random
from collections.abc import Iterator
from pathlib import Path

from pg_jax.data import readers
from pg_jax.text import sentences
from studies.study import Study

LANGUAGES = "en", "es", "fr", "de"
FILES = [f"parallel/tatoeba.en-{language}.tsv.gz" for language in LANGUAGES[1:]]


def split(study: Study) -> Path:
    """Sentences that a chain of translations links stay together. All seeds share the parts."""
    whole = dataclasses.replace(study, folder=study.shared_folder)
    return whole.split(FILES, "--by=group", "--validation=6000", "--test=4000")


def sides(study: Study, part: str, language: str) -> Iterator[tuple[str, str, str]]:
    """Each sentence in that language, with its translation and the translation's language."""
    for pair in readers.read(str(study.shared_folder / f"parts/{part}.tsv")):
        if pair.source_lang == language:
            yield pair.source, pair.target, pair.target_lang
        if pair.target_lang == language:
            yield pair.target, pair.source, pair.source_lang


def everyday(study: Study, part: str, language: str, count: int) -> list[str]:
    """Single sentences of 5 to 14 words, drawn at random."""
    found = sorted({text for text, *_ in sides(study, part, language)})
    fitting = [
        text
        for text in found
        if 5 <= len(text.split()) <= 14 and len(sentences.split(text, language)) == 1
    ]
    random.Random(0).shuffle(fitting)
    return fitting[:count]


def translations(study: Study, part: str, source: str, target: str) -> list[tuple[str, str]]:
    """One for each sentence."""
    found = {text: other for text, other, lang in sides(study, part, source) if lang == target}
    return sorted(found.items())
