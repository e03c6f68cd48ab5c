"""Keeps the candidates that look like paraphrases, and writes them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from etils import epath

from pg_jax.data.examples import MINED
from pg_jax.data.formats.tables import write_row
from pg_jax.judge import checks
from pg_jax.judge.judge import Judge, chance
from pg_jax.judge.trivial import is_trivial
from pg_jax.paraphrasing.mining.candidates import Candidate
from pg_jax.paraphrasing.mining.inflections import disagrees

_COLUMNS = "source", "target", "source_lang", "target_lang", "label"
_PAIRS_AT_ONCE = 64
# The corpus names the language, and the identifier would take most of the time.
_SKIPPED = ("language",)


def by_words(
    candidates: Iterable[Candidate], least_pivots: int, left_out: Counter[str]
) -> Iterator[Candidate]:
    for candidate in candidates:
        if fault := _fault(candidate, least_pivots):
            left_out[fault] += 1
        else:
            yield candidate


def by_judge(
    candidates: Iterator[Candidate], judge: Judge, least: float, left_out: Counter[str]
) -> Iterator[Candidate]:
    while chunk := list(itertools.islice(candidates, _PAIRS_AT_ONCE)):
        found = chance(judge.log_odds([(c.source, c.target) for c in chunk], _PAIRS_AT_ONCE))
        kept = [c for c, agreement in zip(chunk, found, strict=True) if agreement >= least]
        left_out["meaning"] += len(chunk) - len(kept)
        yield from kept


def write(candidates: Iterable[Candidate], path: epath.Path) -> Counter[str]:
    """Returns how many pairs each language has."""
    counts = Counter[str]()
    with path.open("wb") as stream:
        stream.write(write_row(_COLUMNS, "\t").encode())
        for source, target, language, _ in candidates:
            stream.write(write_row((source, target, language, language, MINED), "\t").encode())
            counts[language] += 1
    return counts


def _fault(candidate: Candidate, least_pivots: int) -> str | None:
    source, target, language, pivots = candidate
    if pivots < least_pivots:
        return "too few languages"
    if disagrees(source, target, language):
        return "person or inflection"
    word_checks = checks.Checks(source, (language, language), keep=(), skip=_SKIPPED)
    if fault := word_checks.fault(target):
        return fault
    return "trivial" if language == "en" and is_trivial(source, target) else None
