"""Finds the parts of a text that a paraphrase must repeat exactly."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from pg_jax.text import numbers
from pg_jax.text.words import SPACED_WORD_CHARACTER as _W
from pg_jax.text.words import UNSPACED

_PATH = rf"[{_W}\-./\\~]"
_IDENTIFIER = (
    rf"(?<![{_W}\-./\\~])(?:(?:--?|[@#])[A-Za-z][{_W}\-]*+"  # --flag, @name, #tag
    # A run with an extension, an underscore or a backslash, or that starts as a path does.
    rf"|(?=[A-Z]:\\|[~.]*/{_W}|\.[a-z]{{2}}|{_PATH}*?(?:[_\\]|{_W}\.[a-z]{{2}}|{_W}{{2}}\.[a-z]))"
    rf"(?:[A-Z]:)?{_PATH}*[{_W}/](?:[?#][^\s<>\"]*{_W})?"
    rf"|[a-z]++[A-Z]{_W}*+|[A-Z](?:\+\+|#)"  # camelCase, C++
    r"|[A-Za-z]{2,}+(?:\.[A-Z][a-z]\w*+)++)"  # Intl.Collator
)
# Where several match at one place, the first wins. Repeats are bounded, or cannot start inside
# their own run, so that a long line costs no quadratic time.
_KINDS = {
    "code": r"```.{1,1000}?```|`[^`]{1,1000}`",
    "tag": r"</?[A-Za-z][^<>]{0,1000}>|<%[^<>]{1,100}%>|&(?:[a-z]{2,8}|#\w{1,8});",
    "url": rf"(?:(?<!{_W})[a-z]{{2,10}}://|www\.)[^\s<>\"{UNSPACED}]*[\w/=#--[{UNSPACED}]]",
    "email": rf"(?<![{_W}.+\-])[{_W}.+\-]++@[{_W}\-]++(?:\.[{_W}\-]++)+",
    "positional": r"%[-+0#]?\d{0,3}(?:\.\d{1,3})?[hlz]{0,2}[cdefgiorsuxEGX@](?![A-Za-z])"
    r"|\{(?::[^{}]{0,20})?\}",
    "placeholder": r"[$%#]?\{\{?[^{}]{0,100}\}\}?|%(?:\(\w{1,99}\)|\d\$)[\d.]{0,9}[a-z@]"
    r"|%[A-Za-z_]{1,40}%|\$[A-Za-z_]\w*|\[(?:[A-Z_ ]{2,40}|\w{1,40})\]"
    rf"|(?<![{_W}:]):[A-Za-z_]{_W}*+(?:[{_W}\-]{{0,60}}:)?"  # :name, or an icon's :short-code:
    # Vue's link to another message. Unless it is in brackets, even a full stop is in its name.
    r"|@(?:\.\w{1,20})?:(?:\{[^{}]{1,100}\}|\([^()]{1,100}\)|\S{1,100})",
    # U+FFFD is here so that an output with a broken character counts as inventing one.
    "emoji": r"\p{Regional_Indicator}{1,2}|[#*\d]\ufe0f?\u20e3"
    r"|(?=[\p{Extended_Pictographic}\ufffd])\X",
    "phone": r"\+\d{1,3}(?:[ .-]?\(?\d{1,8}\)?){2,6}(?!\d)",
    "identifier": _IDENTIFIER,
    "number": numbers.QUANTITY,
}
_ANY_KIND = regex.compile("|".join(f"(?P<{k}>{p})" for k, p in _KINDS.items()), regex.V1)
_ORDERED = ("tag", "positional")  # Swapping tags or `%s` would change what they apply to.


class Span(NamedTuple):
    start: int
    end: int


def find(text: str, keep: Sequence[str] = ()) -> list[Span]:
    """Returns the protected spans in order, with overlapping ones joined."""
    return joined(match.span() for match in _matches(text, keep))


def joined(places: Iterable[tuple[int, int]]) -> list[Span]:
    """Returns them in order, with overlapping ones made one."""
    whole: list[Span] = []
    for start, end in sorted(places):
        if whole and start < whole[-1].end:
            whole[-1] = Span(whole[-1].start, max(end, whole[-1].end))
        else:
            whole.append(Span(start, end))
    return whole


def protected(text: str, keep: Sequence[str] = (), with_numbers: bool = True) -> list[list[str]]:
    """Two texts keep the same things if this is equal for both."""
    matches = [m for m in _matches(text, keep) if with_numbers or m.lastgroup != "number"]
    anywhere = sorted(match[0] for match in matches)
    in_order = [match[0] for match in matches if match.lastgroup in _ORDERED]
    values = numbers.values(text) if with_numbers else []
    return [anywhere, in_order, values]


def without(text: str, spans: Sequence[Span]) -> str:
    """Returns the text with a space in place of each span."""
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def has_prose(text: str, keep: Sequence[str]) -> bool:
    """Whether it has a letter outside its protected spans."""
    return any(map(str.isalpha, without(text, find(text, keep))))


def _matches(text: str, keep: Sequence[str]) -> list[regex.Match[str]]:
    terms = _terms(tuple(keep)).finditer(text, overlapped=True) if keep else ()
    return [*_ANY_KIND.finditer(text), *terms]


@functools.lru_cache(maxsize=8)
def _terms(keep: tuple[str, ...]) -> regex.Pattern[str]:
    return regex.compile(rf"(?<!{_W})\L<terms>(?!{_W})", regex.V1 | regex.I, terms=keep)
