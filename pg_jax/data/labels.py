"""What a pair's label says: yes, no, another class, or a grade that needs a threshold."""

import functools
import re
from collections.abc import Sequence

from pg_jax.data.examples import NEGATIVE, POSITIVE

THRESHOLD_OPTION = "--label-threshold (config.data.label_threshold)"
_WORDS = {"true": POSITIVE, "yes": POSITIVE, "false": NEGATIVE, "no": NEGATIVE}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_NAME_OF_A_LABEL = re.compile("label|score|similar|related|duplicate|entail|judg|verdict")
_DENIAL = re.compile(
    r"[fn]|no|false|neg(ative)?|diff(erent)?|contradiction|bad|wrong|incorrect|rejected"
    r"|no[nt]?[ _-].*|no[nt]?(dup|para).*|nein|falsch|non|faux|falso"
)
_MISSING = ("", "-", "?", "na", "n/a", "nan", "null", "none")
_MOST_CLASSES, _HIGHEST_GRADE = 5, 10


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


def may_be_labels(name: str, cells: Sequence[str]) -> bool:
    """Returns whether a column's name or first cells suggest that it grades its rows' pairs."""
    filled = [text for cell in cells if (text := cell.strip().lower()) not in _MISSING]
    numbers = [number for text in filled if (number := value(standard(text))) is not None]
    if not filled or _NAME_OF_A_LABEL.search(name.lower()):
        return bool(filled)
    if len(numbers) < len(filled):
        return len(set(filled)) <= _MOST_CLASSES and any(map(_DENIAL.fullmatch, filled))
    counts_rows = numbers == [numbers[0] + i for i in range(len(numbers))]
    if counts_rows and (len(numbers) > 2 or not name):
        return False
    return all(-1 <= number <= _HIGHEST_GRADE for number in numbers)


def by_threshold(label: str, threshold: float) -> str:
    if (number := value(label)) is None:
        return label
    return POSITIVE if number >= threshold else NEGATIVE
