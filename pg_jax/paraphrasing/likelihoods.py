"""What a model's own probabilities say of its outputs, directly and through pivots.

A model that was trained on translations has seldom or never gone from a language to itself, and
there it prefers a copy with one mistake. Its translating directions know better (Mallinson et al.
2017).
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pg_jax.decoding.generator import Direction, Ids
from pg_jax.method import Params
from pg_jax.paraphrasing.drawing import Drawer, Source
from pg_jax.paraphrasing.options import Options
from pg_jax.paraphrasing.pivots import Pivots

OPTIONAL = ("forward", "backward", "fluency", "fluency_gain")  # Each takes a pass over the outputs.
_WIDTH_STEP = 8  # Each output is scored several times, so padding costs more than compiling.


def likelihoods(
    drawer: Drawer,
    params: Params,
    options: Options,
    pivots: Pivots,
    pairs: Sequence[tuple[Source, str]],
    wanted: Collection[str],
) -> list[dict[str, float]]:
    """For each input and output.

    length         the log of the input's number of tokens, which the sums below grow with
    forward        log P(output | input)
    forward_rate   the same, divided by that number of tokens
    backward       log P(input | output)
    fluency        log P(output) - log P(input), each after an empty input
    meaning_gain   log P(translation | output) - log P(translation | input), a mean over pivots
    fluency_gain   log P(output | translation) - log P(input | translation), likewise
    """

    def score(sources: Sequence[Ids], targets: Sequence[Ids], way: Direction) -> np.ndarray:
        """Each log P(target | source), summed over the tokens."""
        rows = [(tuple(s), tuple(t)) for s, t in zip(sources, targets, strict=True)]
        distinct = list(dict.fromkeys(rows))
        sides = [s for s, _ in distinct], [t for _, t in distinct]
        means = drawer.generator.score(params, *sides, way, options.batch_size, _WIDTH_STEP)
        mean_of = dict(zip(distinct, means, strict=True))
        return np.array([mean_of[row] * (len(row[1]) + 1) for row in rows])

    language, inputs = str(options.lang), [source.ids for source, _ in pairs]
    outputs = [ids[: drawer.max_tokens] for ids in drawer.tokenizer.encode([t for _, t in pairs])]
    found = {"length": np.log([len(ids) + 1 for ids in inputs])}
    own, both = (language, language), [*outputs, *inputs]
    if "forward" in wanted:
        found |= forward_terms(score(inputs, outputs, own), found["length"])
    if "backward" in wanted:
        found["backward"] = score(outputs, inputs, own)
    if "fluency" in wanted:
        found["fluency"] = _gain(score([[]] * len(both), both, own))
    gains = defaultdict(list)
    for pivot, translations in pivots.translations.items():
        twice = 2 * [translations[source.text].ids for source, _ in pairs]
        gains["meaning_gain"].append(_gain(score(both, twice, (language, pivot))))
        if "fluency_gain" in wanted:
            gains["fluency_gain"].append(_gain(score(twice, both, (pivot, language))))
    found |= {name: np.mean(own, axis=0) for name, own in gains.items()}
    return [{name: float(x[i]) for name, x in found.items()} for i in range(len(inputs))]


def forward_terms(log_prob: Any, length: Any) -> dict[str, Any]:
    return {"forward": log_prob, "forward_rate": log_prob / np.exp(length)}


def _gain(of_outputs_and_inputs: np.ndarray) -> np.ndarray:
    return np.subtract(*of_outputs_and_inputs.reshape(2, -1))
