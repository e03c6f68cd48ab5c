"""The paragraphs of plain text."""

import itertools
from collections.abc import Iterator

import regex

from pg_jax.paraphrasing.documents.prose.paragraphs import Paragraph
from pg_jax.paraphrasing.paraphraser import MAX_CHARACTERS
from pg_jax.text.spans import Span

# A line's text, or a column of it: tabs and runs of spaces are layout.
_CELL = regex.compile(
    r"(?:(?<![^\r\n\ufeff])[ \t]*+(?P<quotes>>(?![\d=])[> ]*+))?"
    r"(?P<text>[^\s\ufeff]++(?: {1,2}\S++)*+)"
)
_ONE_LINE_BREAK = regex.compile(r"[ \t]*(?:\r\n?|\n)[ \t>]*")


def paragraphs(text: str) -> Iterator[Paragraph]:
    lines: list[regex.Match[str]] = []
    for cell in _CELL.finditer(text):
        if lines and not _continues(lines, cell):
            yield _paragraph(lines)
            lines = []
        lines.append(cell)
    if lines:
        yield _paragraph(lines)


def _continues(lines: list[regex.Match[str]], cell: regex.Match[str]) -> bool:
    last = lines[-1]
    return (
        bool(_ONE_LINE_BREAK.fullmatch(cell.string, last.end(), cell.start("text")))
        and (last["quotes"] or "").count(">") == (cell["quotes"] or "").count(">")
        and all(any(map(str.isalpha, line["text"])) for line in (last, cell))  # Not a rule.
        and cell.end() - lines[0].start() <= MAX_CHARACTERS
    )


def _paragraph(lines: list[regex.Match[str]]) -> Paragraph:
    breaks = [(Span(a.end(), b.start("text")), "\n") for a, b in itertools.pairwise(lines)]
    return Paragraph(Span(lines[0].start("text"), lines[-1].end()), breaks)
