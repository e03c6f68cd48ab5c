"""Joins corpora on the sentences that they share in one language."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pg_jax.data.examples import POSITIVE, Example


def join_on(pivot: str, examples: Iterable[Example]) -> Iterator[Example]:
    """From en-es and en-fr pairs with one English sentence, es-fr pairs; never es-es.

    With m and n translations of a sentence, it gives max(m, n) pairs, which use them all. The
    full product would let a few sentences such as "Yes." swamp the corpus.
    """
    translations: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for example in examples:
        if example.target_lang == pivot:
            example = example.reversed()
        if example.source_lang == pivot != example.target_lang and example.label == POSITIVE:
            translations[example.source][example.target_lang].append(example.target)
    for by_language in translations.values():
        for (a, in_a), (b, in_b) in itertools.combinations(sorted(by_language.items()), 2):
            for i in range(max(len(in_a), len(in_b))):
                yield Example(in_a[i % len(in_a)], in_b[i % len(in_b)], a, b)
