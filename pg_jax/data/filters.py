"""Reasons not to train on a pair."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from pg_jax.data.examples import SAME_MEANING, Example
from pg_jax.text import numbers

FAULTS = (None, "with identical sides", "over the length ratio", "with mismatched numbers")
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}]")

log = logging.getLogger(__name__)


class Filters(NamedTuple):
    max_length_ratio: float = 0.0
    same_numbers: bool = False

    def fault(self, source: str, target: str, label: str, identical: bool) -> int:
        """Returns an index into `FAULTS`. Only sides that should mean the same are compared."""
        if identical:
            return 1
        if not source or label not in SAME_MEANING:
            return 0
        if self.max_length_ratio:
            shorter, longer = sorted((_length(source), _length(target)))
            if longer > self.max_length_ratio * shorter:
                return 2
        return 3 if self.same_numbers and numbers.values(source) != numbers.values(target) else 0

    def passing(
        self, examples: Iterable[Example], counts: Counter[str] | None
    ) -> Iterator[Example]:
        """Yields the examples with no fault. Identical sides pass: only training drops them."""
        faults: Counter[str] = Counter()
        for example in examples:
            if fault := self.fault(example.source, example.target, example.label, identical=False):
                faults[f"the pair is one {FAULTS[fault]}"] += 1
            else:
                yield example
        for fault_name, count in faults.items():
            log.warning(f"Left out {count:,} where {fault_name}.")
        if counts is not None:
            counts.update(faults)


def _length(text: str) -> int:
    """A Chinese character or a Korean syllable says about as much as three letters."""
    return len(text) if text.isascii() else len(text) + 2 * len(_DENSE.findall(text))
