"""The cosine of input and output under a pretrained sentence encoder."""

from collections.abc import Sequence

from pg_jax.evaluation.measures import Measured, cosine, means
from pg_jax.evaluation.systems import Output
from pg_jax.judge.encoder import embed


def meaning(outputs: Sequence[Output], name: str) -> Measured:
    texts = list(dict.fromkeys(side for case, text in outputs for side in (case.source, text)))
    embedded, cut, limit = embed(name, texts)
    vector = dict(zip(texts, embedded, strict=True))
    scores = [cosine(vector[case.source], vector[text]) if text else 0 for case, text in outputs]
    about = f"cosine under {name}" + f"; {cut:,} texts were cut to {limit} tokens" * (cut > 0)
    return means(about, meaning=scores)
