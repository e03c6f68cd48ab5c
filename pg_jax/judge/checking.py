"""Applies the word checks and a judge to any system's outputs."""

import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pg_jax.config import split_list
from pg_jax.config.keys import choice, number
from pg_jax.data.files import is_text
from pg_jax.errors import UserError
from pg_jax.judge import checks
from pg_jax.judge.judge import MULTILINGUAL, Judge, reads
from pg_jax.nn import quantization
from pg_jax.text import languages

MIN_CONFIDENCE = 0.5
MAX_CHARACTERS = 20_000
_PAIRS_AT_ONCE = 32

log = logging.getLogger(__name__)


class Checked(NamedTuple):
    source: str
    hypothesis: str
    passed: bool
    reason: str | None  # The first check that it failed.
    confidence: float | None  # 0 if it failed a word check; None if there is no judge.


def check(
    sources: Iterable[str],
    hypotheses: Iterable[str],
    *,
    lang: str = "en",
    judge: str | None = MULTILINGUAL,
    min_confidence: float | None = None,
    skip_checks: str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    precision: str = "auto",
) -> Iterator[Checked]:
    """Streams a verdict on each hypothesis as a paraphrase of its source: `pg-jax check`."""
    if isinstance(sources, str) or isinstance(hypotheses, str):
        raise UserError("Give a list of sources and a list of hypotheses, not one string.")
    language, skip = languages.required(lang, "--lang"), checks.skipped(skip_checks)
    terms = [
        " ".join(term.split()) for term in (split_list(keep) if isinstance(keep, str) else keep)
    ]
    checks.require_consistent(skip, terms, min_confidence)
    if min_confidence is not None and (need := number(0, 1)(min_confidence)):
        raise UserError(f"--min-confidence is {min_confidence!r}, but must be {need}.")
    if min_confidence is not None and not judge:
        raise UserError("--min-confidence needs a judge. Leave it out, or name one with --judge.")
    if need := choice(*quantization.PRECISIONS)(precision):
        raise UserError(f"--precision is {precision!r}, but must be {need}.")
    if judge and not reads(str(judge), language):
        log.warning(f"{judge} may read only English. {MULTILINGUAL} reads {language} too.")
    model = None
    if judge:
        model = _load(str(judge), quantization.choose_precision(precision, quantization.LARGE))
    least = MIN_CONFIDENCE if min_confidence is None else min_confidence

    def word_fault(source: str, hypothesis: str) -> str | None:
        if max(len(source), len(hypothesis)) > MAX_CHARACTERS:
            return "too long"
        if not checks.words(source):
            return "empty"
        own = checks.Checks(source, (language, language), terms, lambda _: False, skip)
        return own.fault(" ".join(hypothesis.split()))

    def decide(pairs: list[tuple[str, str]]) -> Iterator[Checked]:
        faults = [word_fault(*pair) for pair in pairs]
        asked = [pair for pair, fault in zip(pairs, faults, strict=True) if not fault]
        verdicts = iter(model.verdicts(asked, _PAIRS_AT_ONCE, language=language) if model else ())
        for pair, fault in zip(pairs, faults, strict=True):
            chance = 0.0 if model else None
            if model and not fault:
                agreement, chance = next(verdicts)
                if "meaning" not in skip and (not agreement or chance < least):
                    fault = "meaning" if agreement else "too long"
            yield Checked(*pair, not fault, fault, chance)

    return (found for pairs in _chunks(sources, hypotheses) for found in decide(pairs))


@functools.lru_cache(maxsize=1)
def _load(name: str, precision: str) -> Judge:
    """A program may well call `check` once for each answer."""
    return Judge(name, precision)


def _chunks(sources: Iterable[str], hypotheses: Iterable[str]) -> Iterator[list[tuple[str, str]]]:
    """All the pairs before a mistake are given before it is raised."""
    chunk: list[tuple[str, str]] = []
    ended: Any = object()
    try:
        for place, pair in enumerate(
            itertools.zip_longest(sources, hypotheses, fillvalue=ended), 1
        ):
            for role, text in zip(("source", "hypothesis"), pair, strict=True):
                if text is ended:
                    raise UserError(f"Pair {place} has no {role}. Give as many of each.")
                if not isinstance(text, str) or not is_text(text):
                    raise UserError(f"The {role} of pair {place} is not text: {text!a:.60}.")
            chunk.append(pair)
            if len(chunk) == _PAIRS_AT_ONCE:
                yield chunk
                chunk = []
    except UserError:
        yield chunk
        raise
    yield chunk
