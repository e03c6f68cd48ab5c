"""Notices an English bound, such as "at least" or "nearly", that a rewrite changes or drops.

A bound is sure where its usual words stand beside a quantity. The other text must then give that
quantity the same bound, or else have one of the many looser ways to say it.
"""

from typing import NamedTuple

import regex

_COUNT = (
    r"(?:\p{Sc} ?)?\d(?:[\d,.:]*\d)?|\{\w*\}|%[sd]|(?:one|two|three|four|five|six|seven|eight|nine"
    r"|ten|eleven|twelve|twenty|forty|(?:thir|four|fif|six|seven|eigh|nine)(?:teen|ty)|half|once"
    r"|twice|double|dozen|hundred|thousand|[mb]illion|third|quarter|fifth|tenth)\b"
)
_SPAN = r"(?:second|minute|hour|day|(?:fort)?night|week|month|year|decade|century|winter|summer)"
_QUANTITY = rf"(?:an? )?(?P<amount>{_COUNT})|an? (?P<amount>{_SPAN})\b"
_MORE = (
    "more|greater|higher|longer|older|larger|bigg?er|heavier|taller|wider|thicker|deeper|faster"
    "|warmer|hotter|further|farther|later|newer"
)
_LESS = "less|fewer|lower|shorter|younger|smaller|lighter|cheaper|slower|colder|earlier|sooner"
_CLOSE = rf"(?:close to|near) (?:{_QUANTITY}|all|every\w*|no|\w+ing)"
_NO = r"(?:no|not) (?:any )?"

# Each bound's usual words before a quantity. Where several match at one place, the first wins.
_LEADING = {
    "at_least": rf"at least|{_NO}(?:{_LESS}) than|a minimum of",
    "at_most": rf"at most|up to|{_NO}(?:{_MORE}) than|a maximum of|as (?:many|much|long|high) as",
    "nearly": "nearly|almost|close to|just (?:under|short of|shy of)|not quite",
    "more_than": rf"(?:{_MORE}) than|over|above|beyond|in excess of|exceed(?:s|ed|ing)?|upwards of",
    "less_than": rf"(?:{_LESS}) than|under|below",
    "about": r"about|around|roughly|approximately|approx\.?|an estimated",
}
# Its usual words after a quantity and its unit.
_TRAILING = {
    "at_least": rf"(?:or (?:{_MORE}|better)|(?:or|and) (?:over|above|older|up(?! to)|upwards?))"
    "(?! than)|at (?:the )?least",
    "at_most": rf"(?:or (?:{_LESS})|(?:or|and) (?:under|below|younger))(?! than)|at (?:the )?most",
    "about": "or so|or thereabouts",
}
# Words that may stand for it, anywhere in a text.
_LOOSE = {
    "at_least": rf"least|minimum|min|upwards?|onwards?|plus|reach\w*|or (?:{_MORE})",
    "at_most": r"at (?:the )?(?:very )?(?:most|latest)|max\w*|limit\w*|cap(?:s|ped)?|ceiling|within"
    rf"|up to|as \w+ as (?:{_QUANTITY})|or (?:{_LESS})|reach\w*|until|by(?= \d)",
    "nearly": rf"near(?:ly|ing|ed|(?=-))|almost|{_CLOSE}|virtually|practically|approach\w*"
    r"|just about|all but|hardly|barely|scarcely|rarely|(?:best|better) part|not quite|short of"
    r"|narrowly|c[ao]m\w+ close",
    "more_than": rf"(?:{_MORE})\b.*\bthan|exce(?:ed|ss)\w*|surpass\w*|top(?:s|ped|ping|(?= \d))"
    r"|pass(?:es|ed)|past|beyond|above|plus|majority|outnumber\w*|after(?= \d)",
    "less_than": rf"(?:{_LESS})\b.*\bthan|within|short of|below|not (?:yet|even)|minority"
    r"|before(?= \d)",
    "about": r"rough\w*|approx\w*|estimat\w*|or so|give or take|more or less|in the region"
    rf"|some(?:thing like)? (?:{_QUANTITY})|(?:about|around) (?:the same|as|every|each)|{_CLOSE}",
}
_NEGATED = {"more_than": "at_most", "less_than": "at_least"}


def _either(patterns: dict[str, str]) -> str:
    return "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())


_BEFORE = regex.compile(rf"\b(?:{_either(_LEADING)}) (?:(?:the )?age (?:of )?)?(?:{_QUANTITY})")
_AFTER = regex.compile(
    rf"(?<![\w.,])(?:{_QUANTITY})(?:[%°]| ?(?!{_COUNT})[\w°%/-]+){{0,3}}?,? "
    rf"(?:{_either(_TRAILING)})\b(?! (?:{_QUANTITY}))"
)
_ALONE = {
    "at_least": regex.compile(r"\bat least\b"),
    "nearly": regex.compile(r"\b(?:nearly|almost)\b"),
}
_LOOSELY = {name: regex.compile(rf"\b(?:{words})\b") for name, words in _LOOSE.items()}
_NEGATION_EARLIER = regex.compile(r"(?<=(?:\b(?:no|not|never|cannot)|n['\u2019]t)\b[^,;.]{0,80})")
# "Over two years" may mean "during two years".
_PERIOD = regex.compile(rf"over (?:{_QUANTITY})(?:[ -]\w+)?[ -]?(?:{_SPAN}|(?<={_SPAN}))")
_THEN_FOR_THAN = regex.compile(rf"(?<=\b(?:{_MORE}|{_LESS}) )then\b")
_NEGATIVE_BOUND = regex.compile(rf"\b{_NO}(?=(?:{_MORE}|{_LESS}) than (?:{_QUANTITY}))", regex.I)


class _Bound(NamedTuple):
    amount: str
    readings: set[str]  # "Do not take more than 4" has both "more than" and "at most".
    phrase: str = ""
    sure: bool = True


def changes_a_bound(source: str, output: str) -> bool:
    texts = [_respelled(text.casefold()) for text in (source, output)]
    before, after = map(_bounds, texts)
    return _loses_one(before, after, texts[1]) or _loses_one(after, before, texts[0])


def without_negative_bounds(text: str) -> str:
    """Drops the "no" of "no more than 5", which says "at most 5" and denies nothing."""
    return _NEGATIVE_BOUND.sub("", text)


def _respelled(text: str) -> str:
    text = text.replace("atleast", "at least").replace("upto", "up to").replace("allmost", "almost")
    return _THEN_FOR_THAN.sub("than", text)


def _loses_one(ours: list[_Bound], theirs: list[_Bound], their_text: str) -> bool:
    # A bound on an amount that both texts bound cannot stand in for one on another amount.
    amounts = {bound.amount for bound in ours} - {""}
    spare = [bound for bound in theirs if bound.amount not in amounts]
    for bound in theirs:
        if bound.amount in amounts:
            their_text = their_text.replace(bound.phrase, " ")
    for amount, readings, _, sure in ours:
        same_amount = [bound for bound in theirs if amount and bound.amount == amount]
        if any(readings & bound.readings for bound in same_amount or spare):
            continue
        if sure and (same_amount or not any(_LOOSELY[r].search(their_text) for r in readings)):
            return True
    return False


def _bounds(text: str) -> list[_Bound]:
    found = []
    for match in (*_BEFORE.finditer(text), *_AFTER.finditer(text)):
        (name,) = (name for name in _LEADING if match.groupdict().get(name))
        readings = {name}
        if name in _NEGATED and _NEGATION_EARLIER.match(text, match.start()):
            readings.add(_NEGATED[name])
        if match[0].startswith("just under"):
            readings.add("less_than")
        sure = not _PERIOD.match(text, match.start())
        found.append(_Bound(match["amount"], readings, match[0], sure))
    seen = {name for bound in found for name in bound.readings}
    return found + [
        _Bound("", {name}) for name, cue in _ALONE.items() if name not in seen and cue.search(text)
    ]
