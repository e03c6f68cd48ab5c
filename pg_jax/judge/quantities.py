"""Finds a number that has changed, or that no longer counts the same thing."""

import itertools
from collections import Counter

import regex

from pg_jax.text import numbers

_TOKEN = regex.compile(r"\d+(?:[.,:]\d+)*|\p{L}+")
_UNIT = (
    r"((?:kilo|centi|milli)?(?:metre|gram|litre)|mile|yard|foot|inch|pound|ounce|ton|gallon|pint"
    r"|teaspoon|tablespoon|second|minute|hour|day|week|month|year)(?:e?s)?\b"
)
_SPELLINGS = {"meter": "metre", "liter": "litre", "feet": "foot", "tonne": "ton", "gramme": "gram"}
_MOST_NUMBERS = 50  # They are compared in pairs.


def changes_a_number(source: str, output: str) -> bool:
    """Whether a new value stands where a lost one stood, as "15 days" does for "14 days".

    "Two weeks" and "2 weeks" may be right, so they are left to a judge.
    """

    def places(text: str, other: str) -> set[tuple[str, ...]]:
        lost = set(numbers.values(text)) - set(numbers.values(other))
        own = (sides for n, sides in _neighbours(text).items() if lost & set(numbers.values(n)))
        return {(after,) if after else (before, after) for before, after in own}

    return bool(places(source, output) & places(output, source))


def changes_a_unit(source: str, output: str) -> bool:
    """Whether each has an English unit after a number that the other does not mention."""
    texts = [source.casefold(), output.casefold()]
    for spelling, usual in _SPELLINGS.items():
        texts = [text.replace(spelling, usual) for text in texts]
    return all(
        set(regex.findall(rf"\d[ -]{_UNIT}", one)) - set(regex.findall(rf"\b{_UNIT}", other))
        for one, other in itertools.permutations(texts)
    )


def swaps_numbers(source: str, output: str) -> bool:
    """Whether two numbers traded the words on one side, and did not keep those on the other."""
    old, new = _neighbours(source), _neighbours(output)
    for a, b in itertools.combinations([n for n in old if n in new][:_MOST_NUMBERS], 2):
        sides = [
            ((old[a][side], old[b][side]), (new[a][side], new[b][side]))
            for side in (0, 1)
            if old[a][side] != old[b][side]
        ]
        traded = any(before == after[::-1] for before, after in sides)
        if traded and not any(before == after for before, after in sides):
            return True
    return False


def _neighbours(text: str) -> dict[str, tuple[str, str]]:
    """The words before and after each number that occurs once."""
    tokens = ["", *_TOKEN.findall(text.casefold()), ""]
    counts = Counter(tokens)
    return {
        token: (before, after)
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if token[0].isdigit() and counts[token] == 1
    }
