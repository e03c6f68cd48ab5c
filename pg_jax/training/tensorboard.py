"""The TensorBoard writer."""

import string
from collections.abc import Sequence
from typing import Any

from etils import epath

from pg_jax.data.quiet_tensorflow import import_tensorflow


def open_writer(folder: epath.Path) -> Any:
    import_tensorflow()
    from clu.metric_writers.summary_writer import SummaryWriter

    return SummaryWriter(str(folder))


def verbatim(text: str) -> str:
    """TensorBoard reads text as Markdown; an indented block keeps it as written."""
    return "\n".join("    " + line for line in text.splitlines())


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table. Punctuation becomes character references, so no cell can hold markup."""
    escapes = {ord(mark): f"&#{ord(mark)};" for mark in string.punctuation}
    cells = [[cell.translate(escapes) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])
