"""A document's prose as plain sentences, and paraphrases put back inside its markup."""

import bisect
import dataclasses
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from pg_jax.paraphrasing.documents.prose.sentence_form import is_balanced, is_prose
from pg_jax.text import sentences, spans
from pg_jax.text.spans import Span, joined
from pg_jax.text.symbols import SYMBOL, adds_symbols
from pg_jax.text.words import SPACED_WORD_CHARACTER as _W
from pg_jax.text.words import UNSPACED

# Markup that can hold spaces, or that holds no symbol but round brackets.
_MARKUP = regex.compile(
    r"<(\w++)[^<>]{0,999}>.{0,999}?</\1>|</?\w[^<>]{0,999}>"  # An element, or a lone tag.
    r"|\{\{.{0,999}?\}\}+|\{[^{}]{0,999}\}"
    r"|!?\[[^][]{0,999}\](?:\([^()]{0,999}\))?"
    r"|([*_~`]{1,3}|==|\+\+|\^\^)\S(?:[^*_~`]{0,999}?\S)??\2"
    r"|\b\w++\([^()]{0,999}\)"  # A call, such as i18next's $t(key).
    r"|[\p{Cc}\p{Zl}\p{Zp}](?<![\r\n\t])",
    regex.S,
)
_EDGE = rf"[{_W}[{SYMBOL}--[\s()]]]"
_TOKEN = regex.compile(rf"{_EDGE}(?:[^\s{UNSPACED}]*{_EDGE})?", regex.V1)  # Bare of punctuation.
_SYMBOL = regex.compile(SYMBOL, regex.V1)
_WORD_CHARACTER = regex.compile(_W, regex.V1)
_TWO_WORDS = regex.compile(rf"\p{{L}}[^\s\p{{L}}]*+\s\P{{L}}*+\p{{L}}|[{UNSPACED}]{{2}}")
_CLOSING = regex.compile(
    r"(?r)(?P<marks>(?:\s?[\p{Terminal_Punctuation}…])*)(?P<quotes>[\"'”»)]*)$"
)
_ENCLOSING = regex.compile(r"[\"“”„«»()]")
_MAY_WRAP = regex.compile(r"(?<=[^\s\\]) (?=\p{L})")  # A letter can begin no list or heading.


@dataclasses.dataclass(frozen=True)
class Paragraph:
    """A stretch of prose, or one line of a message. All places count from the document's start."""

    place: Span
    # Source that reads as other text, in order: `**` as nothing, `&amp;` as "&".
    readings: Sequence[tuple[Span, str]] = ()
    fixed: Sequence[Span] = ()  # Source that may move within its sentence, but not change.
    escape: Callable[[str], str] = str  # From plain text to source.
    # Whether the document keeps its structure with this source in a sentence's place.
    fits: Callable[[Span, str], bool] = lambda place, source: True
    may_be_a_setting: bool = False  # Nothing but its wording shows that it is for people.


class Sentence(NamedTuple):
    place: Span
    text: str  # With no markup, and on one line.
    fixed: list[tuple[str, str]]  # Each part that must not change: as it reads, and its source.
    line_breaks: list[tuple[float, str]]  # How far along each is, and its source.
    paragraph: Paragraph
    is_prose: bool

    def source_of(self, paraphrase: str) -> str | None:
        """The paraphrase with this sentence's markup, or None if it cannot safely take it."""
        sources: dict[str, deque[str]] = defaultdict(deque)
        for reading, source in self.fixed:
            sources[reading].append(source)
        paraphrase = _closed_like(self.text, paraphrase.strip())
        pieces = _cut_at(paraphrase, sources)
        free, found = pieces[::2], pieces[1::2]
        if (
            Counter(found) != Counter(reading for reading, _ in self.fixed)
            or adds_symbols(self.text, paraphrase)
            or not any(map(str.isalpha, "".join(free)))
            or not is_balanced("".join(free))
            or len(_ENCLOSING.findall(paraphrase)) < len(_ENCLOSING.findall(self.text))
            or not paraphrase.startswith(self._label())
            or _closing(paraphrase) != _closing(self.text)
            or spans.protected(paraphrase) != spans.protected(self.text)
        ):
            return None
        pieces[::2] = map(self.paragraph.escape, free)
        pieces[1::2] = [sources[reading].popleft() for reading in found]
        source = _wrapped(pieces, self.line_breaks)
        return source if self.paragraph.fits(self.place, source) else None

    def _label(self) -> str:
        """Markup that comes before the sentence's capital, as `**Note:**` does, and stays first."""
        first = f"{self.fixed[0][0]} " if self.fixed else ""
        is_label = self.text.startswith(first) and self.text[len(first) :][:1].isupper()
        return first if is_label else ""


def sentences_of(text: str, paragraph: Paragraph, language: str) -> Iterator[Sentence]:
    """A lone word, such as a button's label or a setting's value, is not a sentence."""
    # Below, a span counts units: a unit is a character, or source that has a reading.
    edges, units = _units(text, paragraph)
    plain = "".join(units)
    unit_at = [index for index, reading in enumerate(units) for _ in reading]

    def in_units(places: Iterable[tuple[int, int]]) -> list[Span]:
        return [Span(unit_at[start], unit_at[end - 1] + 1) for start, end in places]

    def reading(start: int, end: int) -> str:
        return " ".join("".join(units[start:end]).split())

    def source(start: int, end: int) -> str:
        return text[edges[start] : edges[end]]

    with_symbols = (token for token in _TOKEN.finditer(plain) if _SYMBOL.search(token[0]))
    markup = [match.span() for match in (*_MARKUP.finditer(plain), *with_symbols)]
    fixed = in_units([*spans.find(plain), *markup])
    for start, end in paragraph.fixed:
        fixed.append(Span(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, end)))
    fixed = _whole_words(fixed, units)
    for start, end in joined([*in_units(sentences.split(plain, language)), *fixed]):
        inside = fixed[bisect.bisect_left(fixed, (start,)) : bisect.bisect_left(fixed, (end,))]
        parts = [(reading(*span), source(*span)) for span in inside]
        cuts = [start, *itertools.chain(*inside), end]
        free = [i for a, b in zip(cuts[::2], cuts[1::2], strict=True) for i in range(a, b)]
        line_breaks = [
            ((i - start) / (end - start), source(i, i + 1))
            for i in free
            if units[i].isspace() and {"\r", "\n"}.intersection(source(i, i + 1))
        ]
        whole, can_change = reading(start, end), any(units[i].isalpha() for i in free)
        if can_change and _TWO_WORDS.search(whole) and all(shown for shown, _ in parts):
            place = Span(edges[start], edges[end])
            is_sure = is_prose(whole, source(start, end), paragraph.may_be_a_setting)
            yield Sentence(place, whole, parts, line_breaks, paragraph, is_sure)


def _closing(text: str) -> str:
    return _CLOSING.search(text)["marks"]


def _closed_like(sentence: str, paraphrase: str) -> str:
    """A model likes to end with a full stop, where a lead-in has a colon and a label has none."""
    old, new = _CLOSING.search(sentence), _CLOSING.search(paraphrase)
    if new[0] not in ("", ".") or (old["marks"] and old["quotes"]):
        return paraphrase
    return paraphrase.removesuffix(".") + old["marks"]


def _units(text: str, paragraph: Paragraph) -> tuple[list[int], list[str]]:
    """Where each unit starts, and then where the last ends; and how each reads."""
    edges, units, done = list[int](), list[str](), paragraph.place.start
    for (start, end), reading in paragraph.readings:
        edges += range(done, start + 1)
        units += [*text[done:start], reading]
        done = end
    edges += range(done, paragraph.place.end + 1)
    return edges, [*units, *text[done : paragraph.place.end]]


def _whole_words(places: Iterable[Span], units: Sequence[str]) -> list[Span]:
    """Widens each to the edges of the words that it touches, and joins those that then meet."""
    held = [False] * len(units)
    for start, end in joined(places):
        held[start:end] = [True] * (end - start)
    indexes = range(len(units))
    for order in (indexes, reversed(indexes)):
        for before, index in itertools.pairwise(order):
            held[index] |= held[before] and bool(_WORD_CHARACTER.match(units[index]))
    runs = (list(run) for is_held, run in itertools.groupby(indexes, held.__getitem__) if is_held)
    return [Span(run[0], run[-1] + 1) for run in runs]


def _cut_at(text: str, phrases: Iterable[str]) -> list[str]:
    """The text's pieces, of which every second is one of the phrases."""
    choices = "|".join(map(regex.escape, sorted(phrases, key=len, reverse=True)))
    edge = rf"(?:(?<!{_W})|(?!{_W}))"
    return regex.split(f"{edge}({choices}){edge}", text, flags=regex.V1) if choices else [text]


def _wrapped(pieces: Sequence[str], line_breaks: Sequence[tuple[float, str]]) -> str:
    """Joins them, with each line break in place of the nearest space outside the fixed pieces."""
    text, starts = "".join(pieces), list(itertools.accumulate(map(len, pieces), initial=0))
    spaces = [
        space.start()
        for start, end in zip(starts[::2], starts[1::2], strict=True)
        for space in _MAY_WRAP.finditer(text, start, end)
    ]
    characters = list(text)
    for share, line_break in line_breaks[: len(spaces)]:
        _, nearest = min((abs(space - share * len(text)), space) for space in spaces)
        spaces.remove(nearest)
        characters[nearest] = line_break
    return "".join(characters)
