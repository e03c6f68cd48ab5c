"""Finds the sentences that share a translation, and so may say the same."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pg_jax.data.examples import POSITIVE, Example
from pg_jax.paraphrasing.mining.grouping import grouped
from pg_jax.text.folding import fold

_PARTNERS = 4  # All the pairs among the translations of "Yes." would swamp a corpus.


class Link(NamedTuple):
    """A sentence, and another that is tied to it through the language `pivot`."""

    text: str
    other: str
    language: str
    pivot: str


class Candidate(NamedTuple):
    source: str
    target: str
    language: str
    pivots: int  # How many languages tie them together.


def translations(examples: Iterable[Example], wanted: Collection[str]) -> Iterator[Link]:
    """Each sentence in a wanted language, with its translation. Empty wants them all."""
    for source, target, one, two, label, _, _ in examples:
        if source and label == POSITIVE and one != two:
            links = Link(source, target, one, two), Link(target, source, two, one)
            yield from (link for link in links if not wanted or link.language in wanted)


def sharing_a_translation(links: Iterable[Link]) -> Iterator[Link]:
    keyed = ((f"{link.language} {link.pivot} {link.other}", link.text) for link in links)
    for key, texts in grouped(keyed):
        language, pivot, _ = key.split(" ", 2)
        for i, text in enumerate(texts):
            yield from (Link(text, t, language, pivot) for t in texts[i + 1 : i + 1 + _PARTNERS])


def distinct(links: Iterable[Link]) -> Iterator[Candidate]:
    """Pairs that differ only in order, case or punctuation are one."""
    keyed = (
        (
            " ".join([link.language, *sorted([fold(link.text), fold(link.other)])]),
            f"{link.text}\t{link.other}\t{link.pivot}",
        )
        for link in links
    )
    for key, values in grouped(keyed):
        rows = [value.split("\t") for value in values]
        source, target, _ = rows[0]
        yield Candidate(source, target, key.partition(" ")[0], len({row[2] for row in rows}))
