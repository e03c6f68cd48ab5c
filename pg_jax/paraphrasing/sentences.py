"""Finds a paragraph's sentences, and puts others in their places."""

import bisect
import itertools
from collections.abc import Sequence

from pg_jax.data.sentence_starts import starts
from pg_jax.paraphrasing import spans
from pg_jax.paraphrasing.spans import Span


def split(text: str, language: str, keep: Sequence[str] = ()) -> list[Span]:
    """Everything but the white space between sentences. No cut falls inside a protected span."""
    protected = spans.find(text, keep)

    def is_free(cut: int) -> bool:
        before = bisect.bisect_left(protected, (cut,))
        return not before or protected[before - 1].end <= cut

    cuts = {0, len(text), *filter(is_free, starts(text, language))}
    sentences = []
    for start, end in itertools.pairwise(sorted(cuts)):
        if sentence := text[start:end].strip():
            start = text.index(sentence, start)
            sentences.append(Span(start, start + len(sentence)))
    return sentences


def replace(text: str, places: Sequence[Span], sentences: Sequence[str]) -> str:
    gaps = [text[before.end : after.start] for before, after in itertools.pairwise(places)]
    return "".join(sentence + gap for sentence, gap in zip(sentences, [*gaps, ""], strict=True))
