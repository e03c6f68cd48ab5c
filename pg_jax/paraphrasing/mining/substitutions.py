"""Learns the phrases that stand for each other in mined pairs, and swaps them in other sentences.

Few sentences have two translations, so a small model sees each swap too seldom to learn it.
"""

import contextlib
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pg_jax.paraphrasing.mining.candidates import Candidate, Link
from pg_jax.paraphrasing.mining.grouping import grouped
from pg_jax.paraphrasing.mining.usage import (
    MOST_WORDS,
    Phrase,
    Sentence,
    Usage,
    places_in,
    sentences_of,
)
from pg_jax.text.words import WHOLE_WORD_OR_MARK

_SHORTEST_CONTENT_WORD = 4
_FEWEST_PAIRS = 2
_LEAST_SHARE = 0.12  # Of the pairs that have a phrase, those that swap it so.
_MOST_USES = 200  # Or the commonest swaps would swamp the rest.


def with_swaps(
    pairs: Iterable[Candidate],
    links: Iterable[Link],
    keep: Callable[[Iterator[Candidate]], Iterator[Candidate]],
) -> Iterator[Candidate]:
    """The pairs, and then the new ones that `keep` passes. `links` is the corpus."""
    with _spooled(pairs, Candidate) as read_pairs:
        yield from read_pairs()
        swaps = _reliable_swaps(read_pairs)
    with _spooled(sentences_of(links), Sentence) as read_sentences:
        yield from keep(_swapped(swaps, read_sentences))


@contextlib.contextmanager
def _spooled(records: Iterable[Any], kind: Any) -> Iterator[Callable[[], Iterator[Any]]]:
    """Keeps named tuples in a file, and gives a function that reads them from the start."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)

        def read() -> Iterator[Any]:
            file.seek(0)
            return (kind(*json.loads(line)) for line in file)

        yield read


def _swapped(
    swaps: dict[Phrase, dict[Phrase, float]], sentences: Callable[[], Iterable[Sentence]]
) -> Iterator[Candidate]:
    usage = Usage(set(swaps).union(*swaps.values()), sentences())
    uses = Counter[tuple[Phrase, Phrase]]()
    for text, language, clues in sentences():
        fitting = [
            (share, place, new)
            for place in places_in(text, language, swaps)
            for new, share in swaps[place.phrase].items()
            if uses[place.phrase, new] < _MOST_USES and usage.fits(new, place, clues)
        ]
        if fitting:
            _, place, new = max(fitting)
            uses[place.phrase, new] += 1
            spelled = usage.spelling_after[place.before, new]
            target = text[: place.start] + spelled + text[place.end :]
            yield Candidate(text, target, language, 1)


def _reliable_swaps(pairs: Callable[[], Iterable[Candidate]]) -> dict[Phrase, dict[Phrase, float]]:
    """For each phrase, those that take its place, with the share of its pairs in which they do."""
    keyed = (
        (" ".join(old), f"{' '.join(new)}\t{pair.source}")
        for pair in pairs()
        if (swap := _only_swap(pair))
        for old, new in (swap, swap[::-1])
    )
    counts: dict[Phrase, dict[Phrase, int]] = {}
    for key, values in grouped(keyed):
        found = Counter(tuple(value.partition("\t")[0].split(" ")) for value in values)
        if recurring := {new: n for new, n in found.items() if n >= _FEWEST_PAIRS}:
            counts[tuple(key.split(" "))] = recurring
    having = Counter[Phrase]()
    for pair in filter(_only_swap, pairs()):
        places = (place for text in pair[:2] for place in places_in(text, pair.language, counts))
        having.update({place.phrase for place in places})
    swaps: dict[Phrase, dict[Phrase, float]] = defaultdict(dict)
    for old, own in counts.items():
        for new, count in own.items():
            if (share := count / (having[old] + 1)) >= _LEAST_SHARE:
                swaps[old][new] = share
    return swaps


def _only_swap(pair: Candidate) -> tuple[Phrase, Phrase] | None:
    """Where a pair differs in two places, each change may need the other."""
    old, new = (WHOLE_WORD_OR_MARK.findall(text.lower()) for text in pair[:2])
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            del old[end], new[end]
    if not (0 < len(old) <= MOST_WORDS and 0 < len(new) <= MOST_WORDS):
        return None
    if not all(token[0].isalpha() for token in old + new):
        return None
    if max(map(len, set(old) ^ set(new)), default=0) < _SHORTEST_CONTENT_WORD:
        return None
    return (pair.language, *old), (pair.language, *new)
