"""Applies the word checks and a judge to any system's outputs."""

import functools
import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pg_jax import ready
from pg_jax.config import split_list
from pg_jax.config.keys import choice, number
from pg_jax.data.files import is_text
from pg_jax.errors import ArgumentError, UserError
from pg_jax.judge import checks
from pg_jax.judge.judge import Judge, chance
from pg_jax.nn import quantization
from pg_jax.text import languages
from pg_jax.text.words import words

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
    judge: str | None = ready.JUDGE,
    min_confidence: float | None = None,
    skip_checks: str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    precision: str = "auto",
) -> Iterator[Checked]:
    """Streams a verdict on each hypothesis as a paraphrase of its source: `pg-jax check`."""
    if isinstance(sources, str) or isinstance(hypotheses, str):
        raise UserError("Give a list of sources and a list of hypotheses, not one string.")
    if not (language := languages.code(str(lang))):
        raise ArgumentError(f"--lang is {lang!r}, but must be a language's code, such as en.")
    skip = checks.skipped(skip_checks)
    terms = [
        " ".join(term.split()) for term in (split_list(keep) if isinstance(keep, str) else keep)
    ]
    checks.require_consistent(skip, terms, min_confidence)
    if min_confidence is not None and (need := number(0, 1)(min_confidence)):
        raise ArgumentError(f"--min-confidence is {min_confidence!r}, but must be {need}.")
    if min_confidence is not None and not judge:
        raise ArgumentError(
            "--min-confidence needs a judge. Leave it out, or name one with --judge."
        )
    if need := choice(*quantization.PRECISIONS)(precision):
        raise ArgumentError(f"--precision is {precision!r}, but must be {need}.")
    model, least = None, min_confidence
    if judge:
        model = _load(str(judge), quantization.choose_precision(precision, quantization.LARGE))
        least = model.min_confidence if least is None else least
        if not model.reads(language):
            log.warning(f"{judge} may read only English. {ready.JUDGE} reads {language} too.")
    judged = bool(model and model.is_tuned and model.reads(language) and "meaning" not in skip)

    def word_fault(source: str, hypothesis: str) -> str | None:
        if max(len(source), len(hypothesis)) > MAX_CHARACTERS:
            return "too long"
        if not words(source):
            return "empty"
        route = language, language
        own = checks.Checks(source, route, terms, skip=skip, judged=judged, verbatim=not judged)
        return own.fault(" ".join(hypothesis.split()))

    def decide(pairs: list[tuple[str, str]]) -> Iterator[Checked]:
        faults = [word_fault(*pair) for pair in pairs]
        asked = [pair for pair, fault in zip(pairs, faults, strict=True) if not fault]
        answers = iter(model.log_odds(asked, _PAIRS_AT_ONCE) if model else ())
        for pair, fault in zip(pairs, faults, strict=True):
            confidence = 0.0 if model else None
            if model and not fault:
                confidence = float(chance(log_odds := next(answers)))
                if "meaning" not in skip and log_odds == -math.inf:
                    fault = "too long"
                elif "meaning" not in skip and confidence < (least or 0):
                    fault = "meaning"
            yield Checked(*pair, not fault, fault, confidence)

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
