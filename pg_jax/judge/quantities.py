"""Finds a number that has changed, or that no longer counts the same thing."""

import itertools
from collections import Counter

import regex

from pg_jax.text import numbers

Roles = set[tuple[str, str]]  # Values, each with what it stands for.

_QUANTITY = regex.compile(
    rf"(?<=(?P<before>\p{{L}}{{1,30}}) |)(?:{numbers.QUANTITY})(?=[ -](?P<after>\p{{L}}+)|)",
    regex.V1,
)
_NEEDLESS_ZEROS = regex.compile(r"\.0+$|(?<=\.\d{0,9}[1-9])0+$|^0+(?=\d)")  # 7:00, 2.50, 07
_CODE = regex.compile(r"\p{Lu}-?\d")  # Such as A320 and 77-AB-1042, but not 5GB.
_ATTACHED_WORD = regex.compile(r"-\p{Ll}{3,}\b|\b\p{L}\p{Ll}{2,}-")  # pre-A320, A320-based
_SCALED = regex.compile(r"(?<![\d.])([\d.]+) (thousand|million|billion|trillion)\b")
_TOKEN = regex.compile(r"\d+(?:[.,:]\d+)*|\p{L}+")
_UNIT = (
    r"((?:kilo|centi|milli)?(?:metre|gram|litre)|mile|yard|foot|inch|pound|ounce|ton|gallon|pint"
    r"|teaspoon|tablespoon|second|minute|hour|day|week|month|year)(?:e?s)?\b"
)
_SPELLINGS = {"meter": "metre", "liter": "litre", "feet": "foot", "tonne": "ton", "gramme": "gram"}
_MOST_NUMBERS = 50  # They are compared in pairs.


def changes_a_number(source: str, output: str) -> bool:
    """Whether a new value counts what a lost one counted, as "15 days" does for "14 days".

    A code, a currency sign or a "million" that gave way to another is such a change too.
    "Two weeks" and "2 weeks" may be right, so they are left to a judge.
    """
    if not any(roles := _roles_by_kind(source)):
        return False
    for old, new in zip(roles, _roles_by_kind(output), strict=True):
        lost, gained = _lost(old, new), _lost(new, old)
        # With more on one side, it may be 18 months that became 1 year and 6 months.
        if len(lost) == len(gained) and not set(lost.values()).isdisjoint(gained.values()):
            return True
    return False


def _lost(old: Roles, new: Roles) -> dict[str, str]:
    kept = {value for value, _ in new}
    return {value: role for value, role in sorted(old) if value not in kept}


def _roles_by_kind(text: str) -> list[Roles]:
    amounts, signed_amounts = set(), set()
    for match in _QUANTITY.finditer(text):
        unit = "".join(regex.findall(r"[\p{L}\p{Sc}%°]", match[0])).casefold()
        before, after = (match["before"] or "").casefold(), (match["after"] or "").casefold()
        for value in (_NEEDLESS_ZEROS.sub("", own) for own in numbers.values(match[0])):
            # A number's role is its currency or unit, or else the next word, or else the last.
            amounts.add((value.replace("-", ""), unit or after or f"{before} _"))
            # Only both neighbours make a lost sign certain, as "-5" may become "minus 5".
            signed_amounts.add((value, f"{before} {unit} {after}"))
    hyphenated = regex.findall(r"[\w-]+", _ATTACHED_WORD.sub(" ", text))
    codes = {(word, "code") for word in hyphenated if _CODE.search(word)}
    currencies = {(sign, "currency") for sign in regex.findall(r"\p{Sc}", text)}
    scales = {(scale, value) for value, scale in _SCALED.findall(text)}
    return [amounts, signed_amounts, codes, currencies, scales]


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
