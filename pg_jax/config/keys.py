"""How a config key is declared."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ml_collections import FrozenConfigDict

from pg_jax.errors import nearest

Config: TypeAlias = FrozenConfigDict
# Given a value, says what it must be instead, or returns None if it is valid.
Rule = Callable[[Any], str | None]
# Given a run's saved config, its new one and its step, says whether the key is still unused.
Unused = Callable[[Config, Config, int], bool]


@dataclasses.dataclass(frozen=True)
class Key:
    """A stored config takes the default of a key that it lacks. So a new key is off by default."""

    default: Any
    rule: Rule
    help: str
    may_change: bool | Unused = False  # When a run resumes.
    # Whether a run must agree in it with the model that it starts from. Keys of `model` usually do.
    shapes_weights: bool | None = None
    dictated_by: str = ""  # If the key of this name is set, it decides this one.

    def but(self, **changes: Any) -> "Key":
        return dataclasses.replace(self, **changes)


Keys = Mapping[str, Key]


def used_after(steps: Callable[[Config], int]) -> Unused:
    """For a key that a run first reads after that many steps."""
    return lambda saved, new, step: step <= steps(saved)


def integer(low: int, high: int = 2**31 - 1) -> Rule:
    need = f"a whole number from {low} to {high}"
    return lambda value: None if type(value) is int and low <= value <= high else need


def number(low: float, high: float = math.inf, *, above: bool = False, below: bool = False) -> Rule:
    """A finite number in [low, high]; `above` and `below` leave out the ends."""
    need = f"a number {'above' if above else 'of at least'} {low:g}"
    if high < math.inf:
        need += f" and {'below' if below else 'at most'} {high:g}"

    def rule(value: Any) -> str | None:
        if type(value) not in (int, float) or not math.isfinite(value):
            return need
        on_open_end = (above and value == low) or (below and value == high)
        return None if low <= value <= high and not on_open_end else need

    return rule


def choice(*names: str) -> Rule:
    def rule(value: Any) -> str | None:
        if value in names:
            return None
        return f"one of {', '.join(names)} (did you mean {nearest(str(value), names)}?)"

    return rule


def ratio(value: Any) -> str | None:
    return None if value == 0 or not number(1)(value) else "0 for no limit, or at least 1"


def shares_by_language(value: Any) -> str | None:
    item = r" *[a-z]{2,3}=(0|1|0?\.\d+|1\.0) *"
    fits = isinstance(value, str) and re.fullmatch(rf"({item}(,{item})*)?", value)
    return None if fits else "language codes with numbers from 0 to 1, as in en=0.85,fr=0.9"


def text(value: Any) -> str | None:
    return None if isinstance(value, str) else "text (write a list as a,b,c)"


def boolean(value: Any) -> str | None:
    return None if isinstance(value, bool) else "true or false"
