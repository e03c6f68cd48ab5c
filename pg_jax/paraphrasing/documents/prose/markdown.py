"""The paragraphs of Markdown, in lists, quotations and footnotes too.

Headings are left out, because links point to their words.
"""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyromark
import regex
from pyromark import Options

from pg_jax.paraphrasing.documents.prose import templates
from pg_jax.paraphrasing.documents.prose.paragraphs import Paragraph
from pg_jax.text.spans import Span

_EXTENSIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_MATH
    | Options.ENABLE_GFM
)
_STYLES = {"Emphasis", "Strong", "Strikethrough", "Link", "Image"}
_VERBATIM = {"Code", "InlineMath", "DisplayMath", "InlineHtml"}
_BREAKS = {"SoftBreak", "HardBreak"}
_INLINE = {"Text", "FootnoteReference", *_STYLES, *_VERBATIM, *_BREAKS}
_FRONT_MATTER = regex.compile(
    r"\ufeff?(?:(---|\+\+\+)[ \t]*[\r\n].*?(?<=[\r\n])(?:\1|\.\.\.)[ \t]*(?![^\r\n])"
    r"|(?:[\w-]++: [^\r\n]*+(?:\r\n?|\n)){2,99})?",  # Pelican's and MkDocs' need no fence.
    regex.S,
)
# A delimiter with no partner. It keeps its neighbours, so that it cannot find one.
_STRAY = regex.compile(r"\S?\s?(?:[*~`<|]|(?<!\w)_|_(?!\w)|\$(?!\d))\s?\S?")
_NEW_LINE = regex.compile(r"(?:\r\n?|\n)[ \t>]*")


class _Event(NamedTuple):
    kind: str
    place: Span
    content: Any


def paragraphs(text: str) -> Iterator[Paragraph]:
    blocks: list[str] = []  # Those that are open.
    inline: list[_Event] = []
    body = _FRONT_MATTER.match(text).end()
    events = list(_events(text, body))
    stretches = templates.stretches(_without_code(text, body, events))
    for action, event in events:
        if event.kind in _INLINE:
            inline += [event] * (action != "End")
            continue
        if inline and blocks[-1] in ("Paragraph", "Item"):  # A tight list has no paragraphs.
            yield _paragraph(text, inline, stretches)
        inline = []
        if action == "Start":
            blocks.append(event.kind)
        elif action == "End":
            blocks.pop()


def _without_code(text: str, body: int, events: list[tuple[str | None, _Event]]) -> str:
    """Spaces take the place of the front matter, code spans and fenced code."""
    pieces, done = [" " * body], body
    for action, (kind, (start, end), content) in events:
        if kind == "Code" or (action == "Start" and kind == "CodeBlock" and content != "Indented"):
            pieces += [text[done:start], " " * (end - start)]
            done = end
    return "".join([*pieces, text[done:]]).replace("\r", "\n")


def _events(text: str, start: int, **settings: Any) -> Iterator[tuple[str | None, _Event]]:
    """The parser's events after "Start", "End" or None, with places in characters, not bytes."""
    source = regex.sub(r"\r(?!\n)", "\n", text[start:]).encode(errors="replace")
    begins_a_character = np.frombuffer(source, np.uint8) & 0xC0 != 0x80
    index = np.concatenate([[0], begins_a_character.cumsum()]) + start
    for event, at in pyromark.events_with_range(source.decode(), options=_EXTENSIONS, **settings):
        action, (kind, content) = None, _variant(event)
        if kind in ("Start", "End"):
            action, (kind, content) = kind, _variant(content)
        yield action, _Event(kind, Span(int(index[at["start"]]), int(index[at["end"]])), content)


def _variant(value: Any) -> tuple[str, Any]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _paragraph(text: str, events: list[_Event], stretches: list[Span]) -> Paragraph:
    """Source that no event shows, such as `**` and a link's target, reads as nothing."""
    first, last = events[0].place.start, max(event.place.end for event in events)
    first -= text[first - 1 : first] == "\\"  # An escaped character's event leaves that out.
    found = templates.COMMAND.finditer(text[first:last])
    commands = [Span(first + command.start(), first + command.end()) for command in found]
    low = bisect.bisect_right(stretches, first, key=lambda stretch: stretch.end)
    tags = stretches[low : bisect.bisect_left(stretches, (last,))]
    alone = [tag for tag in tags if templates.fills_its_lines(text, tag)]
    borders = set(itertools.chain(*commands, *alone))
    fixed = commands + [Span(max(start, first), min(end, last)) for start, end in tags]
    readings, done = [], first
    following = [event.place.start for event in events[1:]] + [last]
    for (kind, (start, end), content), next_start in zip(events, following, strict=True):
        if kind in _STYLES or kind == "FootnoteReference":
            fixed.append(Span(start, end))
            continue
        reading = None
        if kind in _BREAKS:
            start = done + len(text[done:start].rstrip(" \t"))
            end += regex.match(r"[ \t>]*", text[end:next_start]).end()
            reading = "\n\n" if kind == "HardBreak" or {start, end} & borders else " "
        elif kind in _VERBATIM:
            fixed.append(Span(start, end))
        elif text[start:end].startswith("&") and content != text[start:end]:
            reading = content
        else:
            fixed += (Span(*stray.span()) for stray in _STRAY.finditer(text, start, end))
        if done < start:
            readings.append((Span(done, start), ""))
            fixed.append(Span(done, start + (text[start - 1] == "\\")))
        if reading is not None:
            readings.append((Span(start, end), reading))
        done = end
    if done < last:
        readings.append((Span(done, last), ""))
    place = Span(first, last)
    return Paragraph(place, readings, fixed, fits=functools.partial(_fits, text, place))


def _fits(text: str, whole: Span, sentence: Span, new: str) -> bool:
    before, after = text[whole.start : sentence.start], text[sentence.end : whole.end]
    old = text[sentence.start : sentence.end]
    commands = [templates.COMMAND.findall(before + source + after) for source in (old, new)]
    same_structure = _structure(before, new, after) == _structure(before, old, after)
    return same_structure and commands[0] == commands[1]


def _structure(*pieces: str) -> Counter[str]:
    """All but the words of a paragraph, read as a list's item, where the most can go wrong."""
    text = "- " + "".join(_NEW_LINE.sub("\n  ", piece) for piece in pieces)
    # The links' definitions are elsewhere, so whatever could be a link counts as one.
    events = _events(text, 0, broken_link_callback=lambda _: ("", ""))
    return Counter(
        text[place.start : place.end] if kind in _INLINE - _BREAKS else kind
        for _, (kind, place, _) in events
        if kind not in ("Text", "SoftBreak")
    )
