"""What a pair's label says: yes, no, another class, or a grade that needs a threshold."""

import functools
import re

from pg_jax.data.examples import NEGATIVE, POSITIVE

THRESHOLD_OPTION = "--label-threshold (config.data.label_threshold)"
_WORDS = {"true": POSITIVE, "yes": POSITIVE, "false": NEGATIVE, "no": NEGATIVE}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def value(label: str) -> float | None:
    """Returns the number that a label spells, with a decimal point or a decimal comma."""
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


@functools.lru_cache(1024)
def standard(label: str) -> str:
    """Returns `1` or `0` for any spelling of those, and other labels as they are."""
    if (number := value(label)) in (0, 1):
        return POSITIVE if number else NEGATIVE
    return _WORDS.get(label.lower(), label)


@functools.lru_cache(1024)
def is_grade(label: str) -> bool:
    """Returns whether it is on a scale where 1 may not mean yes. Corpora use -1 for no."""
    return value(label) not in (None, -1, 0, 1)


def by_threshold(label: str, threshold: float) -> str:
    if (number := value(label)) is None:
        return label
    return POSITIVE if number >= threshold else NEGATIVE
