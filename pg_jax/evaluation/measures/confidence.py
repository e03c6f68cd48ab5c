"""The mean confidence that `pg-jax check` gives the outputs."""

from collections.abc import Sequence

from pg_jax.evaluation.measures import Measured, means
from pg_jax.evaluation.systems import Output
from pg_jax.judge.checking import check


def confidence(outputs: Sequence[Output], judge: str, language: str) -> Measured:
    sources, texts = [case.source for case, _ in outputs], [text for _, text in outputs]
    # A copy keeps the meaning, and has a column of its own.
    results = check(sources, texts, lang=language, judge=judge, skip_checks=["copy"])
    about = f"under {judge}; 0 for an output that fails a word check"
    return means(about, confidence=[result.confidence for result in results])
