"""Notices an English day or month that a rewrite changes, drops or invents, in any case."""

import difflib

import regex

_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTHS = "january february march april may june july august september october november december"
_SHORT = (
    "mon tue tues wed thu thur thurs fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec"
)
_NAMES = f"{_DAYS} {_MONTHS} tomorrow yesterday".split()
_NAME_OF = (
    {name: name for name in _NAMES}
    | {f"{day}s": day for day in _DAYS.split()}
    | {short: name for short in _SHORT.split() for name in _NAMES if name.startswith(short)}
    | dict.fromkeys(["tmrw", "tmr", "tommorow", "tomorow"], "tomorrow")
)
_LETTERS = regex.compile(r"\p{L}+")  # So "5feb" names a month.
_ALSO_OTHER_WORDS = {"may", "march", "august", "wed", "sat", "sun", "mar", "jan", "mon"}
_BEFORE_A_DATE = regex.compile(
    r"(?<=\b(?:in|on|of|by|until|till|since|from|before|after|during|through|last|next|every"
    r"|early|late|mid|\d{1,2}(?:st|nd|rd|th))[ -])"
)
_AFTER_A_DATE = regex.compile(r"\.? (?:\d{1,2}(?:st|nd|rd|th)?|\d{4})\b(?! ?(?:k?m|miles)\b)")
# After a bare number, "this" or "to", a verb would go on, as in "5 may apply" or "to march home".
_ENDS_ON_A_DATE = regex.compile(r"(?<=\b(?:\d{1,2}|this|for|to|and|or) )\w+ ?(?:[.,;?!]|$)")
_A_VERB = regex.compile(r"(?<=\b(?:i|you|we|they|he|she) )(?:may|march|sat|wed)\b")


def changes_a_date(source: str, output: str) -> bool:
    """Whether either text surely names a day or month that the other cannot be naming."""
    (sure, possible), (sure_after, possible_after) = map(_dates, (source, output))
    invented = [name for name in sure_after - possible if not _is_mistyped_in(source, name)]
    return bool(invented or sure - possible_after)


def _is_mistyped_in(text: str, name: str) -> bool:
    unknown = [word for word in _LETTERS.findall(text.casefold()) if word not in _NAME_OF]
    return len(name) > 5 and bool(difflib.get_close_matches(name, unknown, cutoff=0.82))


def _dates(text: str) -> tuple[set[str], set[str]]:
    """Those that it surely names, and those that it may, as "may" and "sat" are also verbs."""
    text, sure, possible = text.casefold(), set(), set()
    for match in _LETTERS.finditer(text):
        if (name := _NAME_OF.get(match[0])) and not _A_VERB.match(text, match.start()):
            possible.add(name)
            if match[0] not in _ALSO_OTHER_WORDS or _stands_as_a_date(text, *match.span()):
                sure.add(name)
    if "last night" in text:
        possible.add("yesterday")
    return sure, possible


def _stands_as_a_date(text: str, start: int, end: int) -> bool:
    if text[start:end] == "sun":  # "A day of sun" and "the early sun" look like dates.
        return text.endswith(" on ", 0, start)
    return bool(
        _BEFORE_A_DATE.match(text, start)
        or _AFTER_A_DATE.match(text, end)
        or _ENDS_ON_A_DATE.match(text, start)
    )
