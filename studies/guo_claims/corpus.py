"""A corpus so plain that a tiny model learns it in a minute or two."""

import dataclasses
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pg_jax.data.formats.tables import write_row
from pg_jax.text.words import words
from studies import guo
from studies.study import Study

PAIRS = 6000
_COMMON_WORDS, _FEWEST_WORDS, _MOST_WORDS = 220, 3, 6
_INPUTS = 300

Translations = dict[str, dict[str, str]]  # By the English sentence, and then by language.


def write(study: Study) -> None:
    """Writes the files that every seed shares. The last one marks them as whole."""
    shared = dataclasses.replace(study, folder=study.shared_folder)
    if (shared.folder / "damaged.txt").exists():
        return
    parts = {part: _by_english(study, part) for part in ("train", "validation", "test")}
    counts = Counter(word for text in parts["train"] for word in words(text))
    common = {word for word, _ in counts.most_common(_COMMON_WORDS)}
    train, validation, test = (
        {text: own for text, own in part.items() if _is_plain(text, common)}
        for part in parts.values()
    )
    rng, all_pairs = random.Random(0), list(itertools.combinations(guo.LANGUAGES, 2))
    files = {
        "bilingual": _pairs(train, [("en", "es")], PAIRS, rng),
        "multilingual": _pairs(train, all_pairs, PAIRS, rng),
        "validation": _pairs(validation, all_pairs[:3], 450, rng),
    }
    for name, rows in files.items():
        header = "source", "target", "source_lang", "target_lang"
        shared.write(f"{name}.tsv", "".join(write_row(r, "\t") for r in [header, *rows]).rstrip())

    # Pre-training and the measure of fluency each get sentences that nothing else has read.
    used = {text for rows in files.values() for row in rows for text in row[:2]}
    unused = sorted(train.keys() - used)
    rng.shuffle(unused)
    shared.write("english.txt", "\n".join(unused[::2]))
    shared.write("fluency.txt", "\n".join(unused[1::2]))
    inputs = rng.sample(sorted(test), min(_INPUTS, len(test)))
    shared.write("clean.txt", "\n".join(inputs))
    shared.write("damaged.txt", "\n".join(damaged(text, rng) for text in inputs))


def damaged(text: str, rng: random.Random) -> str:
    """Drops a word, or swaps two neighbours. The last word stays, as it has the closing mark."""
    tokens = text.split()
    place = rng.randrange(len(tokens) - 2)
    if rng.random() < 0.5:
        del tokens[place + 1]
    else:
        tokens[place], tokens[place + 1] = tokens[place + 1], tokens[place]
    return " ".join(tokens)


def _by_english(study: Study, part: str) -> Translations:
    found: Translations = defaultdict(dict)
    for text, other, language in guo.sides(study, part, "en"):
        found[text] |= {"en": text, language: other}
    return found


def _is_plain(text: str, common: set[str]) -> bool:
    return _FEWEST_WORDS <= len(text.split()) <= _MOST_WORDS and common.issuperset(words(text))


def _pairs(
    part: Translations, languages: Sequence[Iterable[str]], count: int, rng: random.Random
) -> list[tuple[str, ...]]:
    """As many of each pair of languages."""
    rows: list[tuple[str, ...]] = []
    for a, b in languages:
        found = sorted({(own[a], own[b], a, b) for own in part.values() if {a, b} <= own.keys()})
        rows += rng.sample(found, min(count // len(languages), len(found)))
    return rows
