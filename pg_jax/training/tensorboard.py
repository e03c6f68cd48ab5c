"""Text for TensorBoard, which reads it as Markdown."""

import string
from collections.abc import Sequence


def verbatim(text: str) -> str:
    """An indented block keeps text as written."""
    return "\n".join("    " + line for line in text.splitlines())


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table. Punctuation becomes character references, so no cell can hold markup."""
    escapes = {ord(mark): f"&#{ord(mark)};" for mark in string.punctuation}
    cells = [[cell.translate(escapes) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])
