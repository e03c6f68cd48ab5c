"""The messages in a JSON file of a program's text, and the cases of their ICU plurals."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import lark
import regex

from pg_jax.paraphrasing.documents.prose import templates
from pg_jax.paraphrasing.documents.prose.paragraphs import Paragraph
from pg_jax.paraphrasing.paraphraser import MAX_CHARACTERS
from pg_jax.text.spans import Span

_CHARACTER = regex.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", regex.S)
# Chrome, FormatJS and others give each message an object, with notes for translators beside it.
_MESSAGE_FIELDS = {"message", "defaultMessage", "string", "translation", "text", "value", "other"}
_NOTE_FIELD = regex.compile(
    r"description|meaning|context|(?:\w+_)?comments?|notes?|placeholders|file"
)
_NEVER_A_MESSAGE = regex.compile(r"[@_/#]|\$comment|(?:id|key)$")  # ARB's notes start with "@".
_ICU = lark.Lark(
    r"""
    message: (TEXT | placeholder | choice)*
    placeholder: "{" (TEXT | placeholder)* "}"
    choice: HEAD case+ END
    case: SELECTOR message "}"
    HEAD.2: /\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,(\s*offset:\s*\d+)?/
    SELECTOR: /\s*[^\s{}]+\s*\{/
    END: /\s*\}/
    TEXT: /(''|'[{}][^']*'|[^{}])+/
    """,
    start="message",
    parser="lalr",
    propagate_positions=True,
)
# Vue and Laravel put a bar between plural forms, and Laravel opens each with its range.
_FORM = regex.compile(
    r"(?: *+(?:\{\d++\}|\[[\d,* ]++\])(?:(?=.*\|)|(?<=\|.*)))?"
    r"(?P<text>(?:\{[^{}]*+(?:\{[^{}]*+\}[^{}]*+)*+\}|[^\r\n\t|])++)"
)
_SYNTAX = regex.compile(r"\{|%(?:\d\$)?[sd@]| \| ")  # A placeholder, or plural forms.
_QUOTED = regex.compile(r"'[{}#<][^']*'?")
_OPENS_A_QUOTE = regex.compile(r"'[{}#<]")
_DATE_FORMAT = regex.compile(r"\b(?:yyyy|YYYY|MMMM?|HH|hh?:mm)\b")
_SENTENCE_END = regex.compile(r"(?r)(?:^|\p{Sentence_Terminal}|\n)\W*$")


class _Object(list[tuple[str, Any]]):
    """A JSON object's fields in order, with any that are repeated."""


def paragraphs(text: str) -> Iterator[Paragraph]:
    """Raises `json.JSONDecodeError`. The parser gives no places, but it does give the order."""
    tree = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_Object, parse_int=float)
    decoder, end = json.JSONDecoder(), 0
    for field in _strings(tree, ""):
        start = text.index('"', end)
        message, end = decoder.raw_decode(text, start)
        place = Span(start + 1, end - 1)
        # Commands, queries and lists of classes start in lower case, whatever they go on to quote.
        if field is None or message.lstrip()[:1].islower():
            continue
        if place.end - place.start > MAX_CHARACTERS:
            yield Paragraph(place)  # Its length alone rules it out, so it is not parsed.
        else:
            yield from _Message(text, place, field).paragraphs()


def _strings(value: Any, name: str | None) -> Iterator[str | None]:
    """For each string, the name of its field. It is None for a key, and inside a note."""
    if isinstance(value, _Object):
        has_a_message = any(k in _MESSAGE_FIELDS and isinstance(v, str) for k, v in value)
        has_notes = has_a_message and any(_NOTE_FIELD.fullmatch(key) for key, _ in value)
        for key, field in value:
            yield None
            is_note = _NEVER_A_MESSAGE.match(key) or (has_notes and key not in _MESSAGE_FIELDS)
            yield from _strings(field, None if name is None or is_note else key)
    elif isinstance(value, list):
        for element in value:
            yield from _strings(element, name)
    elif isinstance(value, str):
        yield name


class _Message:
    """Its places count its own characters, apart from those in a `Paragraph`."""

    def __init__(self, document: str, place: Span, field: str):
        found = list(_CHARACTER.finditer(document, *place))
        self._document, self._edges = document, [*(c.start() for c in found), place.end]
        source = document[place.start : place.end]
        self._text: str = json.loads(f'"{source}"')
        self._ascii_only = source.isascii() and not self._text.isascii()
        self._may_be_a_setting = not (field.lower().endswith("message") or _SYNTAX.search(source))

    def paragraphs(self) -> Iterator[Paragraph]:
        if _DATE_FORMAT.search(self._text):
            return
        try:
            tree = _ICU.parse(self._text)
        except lark.UnexpectedInput:  # With a brace unmatched, we cannot tell what is prose.
            return
        yield from self._paragraphs(tree, "#")

    def _paragraphs(self, message: lark.Tree[Any], count: str) -> Iterator[Paragraph]:
        """`count` is how `#` reads: as a number that suits the plural's case."""
        if message.meta.empty:
            return
        choices = [part for part in message.children if getattr(part, "data", "") == "choice"]
        ends = [message.meta.start_pos]
        ends += [at for choice in choices for at in (choice.meta.start_pos, choice.meta.end_pos)]
        ends += [message.meta.end_pos]
        around = [Span(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True)]
        if not all(map(self._stands_alone, choices, around, around[1:])):
            return  # Each case's words must agree with those around it.
        for place, choice in zip(around, [*choices, None], strict=True):
            for form in _FORM.finditer(self._text, *place):
                yield self._paragraph(Span(*form.span("text")), count)
            head, *cases, _ = choice.children if choice else ("", "")
            for selector, inner in (case.children for case in cases):
                number = "1" if str(selector).strip("{ \t\r\n") in ("one", "=1") else "12"
                is_select = regex.search(r",\s*select\s*,", head)
                yield from self._paragraphs(inner, count if is_select else number)

    def _stands_alone(self, choice: lark.Tree[Any], before: Span, after: Span) -> bool:
        """Whether its cases are whole sentences, not parts of one."""
        cases = [case.children[1].meta for case in choice.children[1:-1]]
        ends = [before]
        if self._text[after.start : after.end].strip():
            ends += [Span(case.start_pos, case.end_pos) for case in cases if not case.empty]
        return all(_SENTENCE_END.search(self._text[start:end]) for start, end in ends)

    def _paragraph(self, place: Span, count: str) -> Paragraph:
        first, text = place.start, self._text[place.start : place.end]
        held = [*templates.stretches(text), *(quoted.span() for quoted in _QUOTED.finditer(text))]
        readings, fixed = [], [self._in_file(first + start, first + end) for start, end in held]
        for found in regex.finditer(r"''|.", self._text, regex.S, *place):
            at = self._in_file(*found.span())
            reading = {"''": "'", "#": count}.get(found[0], found[0])
            if reading != self._document[at.start : at.end]:
                readings.append((at, reading))
            if found[0] == "#":
                fixed.append(at)
        escape = functools.partial(_escape, "''" in self._text, self._ascii_only)
        fits = functools.partial(_keeps_quoting, self._document)
        return Paragraph(
            self._in_file(*place), readings, fixed, escape, fits, self._may_be_a_setting
        )

    def _in_file(self, start: int, end: int) -> Span:
        return Span(self._edges[start], self._edges[end])


def _escape(doubles_apostrophes: bool, ascii_only: bool, text: str) -> str:
    text = text.replace("'", "''") if doubles_apostrophes else text
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1]


def _keeps_quoting(document: str, sentence: Span, new: str) -> bool:
    """In ICU, an apostrophe before a brace turns what follows into literal text."""

    def quotes(source: str) -> int:
        text = json.loads(f'"{source}"') + document[sentence.end]
        return len(_OPENS_A_QUOTE.findall(text.replace("''", "")))

    return quotes(new) == quotes(document[sentence.start : sentence.end])
