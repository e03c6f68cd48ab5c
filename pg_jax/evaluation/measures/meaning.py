"""Whether outputs keep their inputs' meaning, by a pretrained sentence encoder or by a judge."""

from collections.abc import Sequence

from pg_jax.evaluation.measures import Measured, MissingError, cosine, means
from pg_jax.evaluation.systems import Output


def meaning(outputs: Sequence[Output], name: str | None) -> Measured:
    """The cosine of input and output under the encoder of this name."""
    if not name:
        raise MissingError("it needs --encoder, which downloads a sentence encoder")
    from pg_jax.judge.encoder import embed  # It imports JAX.

    texts = list(dict.fromkeys(side for case, text in outputs for side in (case.source, text)))
    embedded, cut, limit = embed(name, texts)
    vector = dict(zip(texts, embedded, strict=True))
    scores = [cosine(vector[case.source], vector[text]) if text else 0 for case, text in outputs]
    about = f"cosine under {name}" + f"; {cut:,} texts were cut to {limit} tokens" * (cut > 0)
    return means(about, meaning=scores)


def confidence(outputs: Sequence[Output], judge: str, language: str) -> Measured:
    """The mean confidence that `pg-jax check` gives the outputs."""
    from pg_jax.judge.checking import check  # It imports JAX.

    sources, texts = [case.source for case, _ in outputs], [text for _, text in outputs]
    # A copy keeps the meaning, and has a column of its own.
    results = check(sources, texts, lang=language, judge=judge, skip_checks=["copy"])
    about = f"under {judge}; 0 for an output that fails a word check"
    return means(about, confidence=[result.confidence for result in results])
