"""BLEU, iBLEU and chrF, from sacreBLEU's statistics for each sentence."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from sacrebleu.metrics import BLEU, CHRF

from pg_jax.evaluation.measures import Measured
from pg_jax.evaluation.systems import Output
from pg_jax.text.words import UNSPACED

ALPHA = 0.8  # Of iBLEU (Sun and Zhou 2012).
_TOKENIZERS = {"zh": "zh"} | dict.fromkeys(["ja", "th", "km", "lo", "my", "bo", "dz"], "char")
_UNSPACED = regex.compile(f"[{UNSPACED}]")


class Bleu:
    """Scores sums of sacreBLEU's statistics, by two private methods that its bootstrap uses."""

    def __init__(self, language: str, lowercase: bool, inputs: Sequence[str] = ()):
        """Inputs in a script with no spaces are scored by characters, whatever their language."""
        sample = "".join(inputs[:: len(inputs) // 200 + 1])
        by_script = "char" if 2 * len(_UNSPACED.findall(sample)) > len(sample) else "13a"
        make = functools.partial(BLEU, lowercase, True, _TOKENIZERS.get(language, by_script))
        self._corpus, self._sentence = make(), make(effective_order=True)

    def numbers(self, text: str, references: Sequence[str]) -> list[int]:
        return _statistics(self._corpus, text, references)

    def corpus(self, sums: np.ndarray) -> float:
        return self._corpus._compute_score_from_stats(sums.tolist()).score

    def sentence(self, numbers: np.ndarray) -> float:
        return self._sentence._compute_score_from_stats(numbers.tolist()).score

    def against_input(self, outputs: Sequence[Output]) -> Measured:
        numbers = [self.numbers(text, [case.source]) for case, text in outputs]
        return Measured(np.array(numbers), {"input_bleu": self.corpus})

    def against_references(self, outputs: Sequence[Output], against_input: Measured) -> Measured:
        numbers = np.array([self.numbers(text, case.references) for case, text in outputs])
        half = numbers.shape[1]
        return Measured(
            np.concatenate([numbers, against_input.numbers_NxK], axis=1),
            {
                "bleu": lambda sums: self.corpus(sums[:half]),
                "ibleu": lambda sums: ibleu(self.corpus(sums[:half]), self.corpus(sums[half:])),
            },
            _signature(self._corpus, outputs),
        )


def ibleu(against_references: float, against_input: float) -> float:
    return ALPHA * against_references - (1 - ALPHA) * against_input


def chrf(outputs: Sequence[Output], lowercase: bool) -> Measured:
    metric = CHRF(lowercase=lowercase)
    numbers = np.array([_statistics(metric, text, case.references) for case, text in outputs])
    scores = {"chrf": lambda sums: metric._compute_score_from_stats(sums.tolist()).score}
    return Measured(numbers, dict(scores), _signature(metric, outputs))


def _statistics(metric: Any, text: str, references: Sequence[str]) -> list[int]:
    return metric._extract_corpus_statistics([text], [[each] for each in references])[0]


def _signature(metric: Any, outputs: Sequence[Output]) -> str:
    counts = {len(case.references) for case, _ in outputs}
    metric.num_refs = counts.pop() if len(counts) == 1 else -1  # Shown as "var".
    return f"sacreBLEU {metric.get_signature()}"
