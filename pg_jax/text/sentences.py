"""Finds a paragraph's sentences, and puts others in their places."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence

import regex
import sentencex

from pg_jax.text import spans
from pg_jax.text.spans import Span
from pg_jax.text.words import UNSPACED

# What opens a line as a quotation, a heading, a list's item or a task.
_MARKERS = regex.compile(
    r"(?:^|(?<=\r))(?:[^\S\r\n]*+"
    r"(?:>(?![\d=])|[•◦▪‣]|(?:[-*+–]|#{1,6}|\d{1,3}[.)]|\[[ xX]\])(?=[ \t])))++",
    regex.M,
)
_LINE_BREAK = regex.compile(r"(?<![ \t])[ \t]*+(?:\r\n?|\n)(?P<quotes>[ \t>]*+)")
_FULL_LINE = 40  # A line of this many columns may have been broken only because it was full.
_LONGEST_LINE = 200  # No one wraps text at more columns.
_WIDE = regex.compile(rf"[{UNSPACED}]")
_ENDS_A_SENTENCE = regex.compile(r"(?r)\p{Sentence_Terminal}[\W_]*$")
_NEEDS_MORE = regex.compile(
    r"(?r)\b(?:an?|the|and|or|but|of|to|from|with|for|at|by|than|my|your|our|their|is|are)$"
)
# sentencex ends a sentence after any "[7]" that follows a full stop, even an abbreviation's.
_CITATION = regex.compile(
    r"\b(?:et\sal|cf|e\.g|i\.e|pp?|(?i:eqs?|figs?|refs?|sec))\.\s*+"
    r"(?:\[[^][]{1,40}\]|(?=[\[(\d]))\s*+(?=\S)"
)


def starts(text: str, language: str) -> list[int]:
    """Returns the index at which each sentence begins."""
    plain = regex.sub(r"[^\S\n\r ]", " ", text)  # sentencex can panic at a no-break space.
    try:
        return [
            found["start_index"] for found in sentencex.get_sentence_boundaries(language, plain)
        ]
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's; it cannot be imported.
            raise
        return []


def split(text: str, language: str, keep: Sequence[str] = ()) -> list[Span]:
    """Returns the sentences, without the space between them or their lines' markers.

    No protected span is cut. A line break ends a sentence, unless the sentence is only wrapped.
    """
    protected = spans.find(text, keep)

    def is_free(cut: int) -> bool:
        before = bisect.bisect_left(protected, cut, key=lambda span: span.start)
        return not before or protected[before - 1].end <= cut

    markers = [marker for marker in _MARKERS.finditer(text) if is_free(marker.start())]
    characters, cuts = list(text), {0, len(text)}
    for marker in markers:
        characters[marker.start() : marker.end()] = " " * len(marker[0])
        if marker[0].strip(" \t>"):
            cuts.add(marker.start())
        if "#" in marker[0]:  # A heading is never wrapped.
            line_break = _LINE_BREAK.search(text, marker.end())
            cuts.add(line_break.start() if line_break else len(text))
    bare = "".join(characters)
    cited = {i for found in _CITATION.finditer(bare) for i in range(found.start(), found.end())}
    cuts.update(cut for cut in starts(bare, language) if cut - 1 not in cited)
    for sentence in _between(bare, filter(is_free, cuts)):
        cuts.update(_line_ends(text, sentence))
    return _between(bare, filter(is_free, cuts)) or _between(text, [0, len(text)])


def unquoted(sentence: str) -> str:
    """Drops the `>` that begins each further line of a sentence in a quotation."""
    return regex.sub(r"(?<=[\r\n])[ \t]*+>(?![\d=])[ \t>]*+", "", sentence)


def replace(text: str, places: Sequence[Span], sentences: Sequence[str]) -> str:
    gaps = [text[before.end : after.start] for before, after in itertools.pairwise(places)]
    joined = "".join(sentence + gap for sentence, gap in zip(sentences, [*gaps, ""], strict=True))
    before, after = text[: places[0].start], text[places[-1].end :]
    return (before if before.strip() else "") + joined + after.rstrip()


def _between(text: str, cuts: Iterable[int]) -> list[Span]:
    pieces = []
    for start, end in itertools.pairwise(sorted(cuts)):
        if piece := text[start:end].strip():
            start = text.index(piece, start)
            pieces.append(Span(start, start + len(piece)))
    return pieces


def _line_ends(text: str, sentence: Span) -> Iterator[int]:
    """The line breaks in what looks like one sentence, apart from those that only wrap it."""
    start, end = sentence
    breaks = list(_LINE_BREAK.finditer(text, start, end))
    if not breaks:
        return
    finished = bool(_ENDS_A_SENTENCE.search(text[max(start, end - 10) : end]))
    line_start = max(0, start - _LONGEST_LINE)  # The sentence may begin in the middle of a line.
    for found in breaks:
        line = regex.split(r"[\r\n]", text[line_start : found.start()])[-1]
        following = text[found.end() : found.end() + 1]
        full = len(line) + len(_WIDE.findall(line)) >= _FULL_LINE
        goes_on = following.islower() and (finished or not text[start].islower())
        wrapped = goes_on or _NEEDS_MORE.search(line[-10:]) or (full and finished)
        quotes = regex.match(r"[ \t>]*", line)[0].count(">")
        if not wrapped or not following.strip() or found["quotes"].count(">") > quotes:
            yield found.start()
        line_start = found.start()
