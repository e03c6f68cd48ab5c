"""Adds paraphrased copies of a table's rows."""

import logging
from collections import Counter
from collections.abc import Iterator

import jax
from etils import epath

from pg_jax.data import files, readers
from pg_jax.data.examples import fold
from pg_jax.errors import UserError, nearest
from pg_jax.paraphrasing.bulk.job import Item, Job, refuse_to_overwrite
from pg_jax.paraphrasing.bulk.tables import Row, Table, kind_of
from pg_jax.paraphrasing.results import Result

ADDED = ("source_row", "paraphrase_rank")
_FORMULA_STARTS = ("=", "+", "-", "@")
_EXCLUDED = "it is in --exclude"

log = logging.getLogger(__name__)


def augment(job: Job, path: epath.Path, field: str, exclude: str) -> Counter[str]:
    """Writes each row and then its paraphrases. Returns the counts of what happened."""
    table = Table(path)
    _check_columns(table, field)
    if job.output and kind_of(job.output) not in (table.kind, None):
        raise UserError(f"The output is {table.kind}, like the input. Name --output to match.")
    refuse_to_overwrite(job.output, [path, *files.expand(exclude)])
    excluded = {fold(text) for file in files.expand(exclude) for text in _every_text(file)}

    def read() -> Iterator[Item]:
        for number, row in enumerate(table.rows(), 1):
            text = row.get(field) if isinstance(row, dict) else ""
            if not isinstance(text, str):
                yield Item(number, "", row)
            elif text and fold(text) in excluded:
                yield Item(number, "", _EXCLUDED)
            else:
                yield Item(number, text, row)

    def render(item: Item, result: Result, counts: Counter[str]) -> str:
        counts["rows read"] += 1
        if isinstance(item.row, str):
            counts[f"rows left out: {item.row}"] += 1
            if item.row != _EXCLUDED:
                log.warning(f"Row {item.number} is left out: {item.row}.")
            return ""
        rows: list[Row] = [item.row]
        counts.update({f"samples rejected: {why}": n for why, n in result.rejected.items()})
        for text, _ in result.paraphrases:
            if fold(text) in excluded:
                counts["samples rejected: in --exclude"] += 1
            elif text.startswith(_FORMULA_STARTS) and text[0] != item.text[0]:
                counts["samples rejected: a spreadsheet would read a formula"] += 1
            else:
                rows.append(item.row | {field: text})
        counts["paraphrases written"] += len(rows) - 1
        if len(rows) == 1:
            why = "no sample passed" if result.rejected or result.paraphrases else result.note
            counts[f"rows with no paraphrase: {why}"] += 1
        added = (dict(zip(ADDED, (item.number, rank), strict=True)) for rank in range(len(rows)))
        return "".join(table.line(row | more) for row, more in zip(rows, added, strict=True))

    settings = {"field": field, "exclude": readers.fingerprint(exclude)[:12]}
    return job.run(read, True, render, settings, table.header(ADDED))


def _check_columns(table: Table, field: str) -> None:
    names = dict.fromkeys(table.columns)
    if table.kind == "jsonl":
        names = dict.fromkeys(name for row in table.rows() if isinstance(row, dict) for name in row)
    if not names:
        raise UserError(f"{table.path} has no rows. Each line must be a JSON object.")
    if field not in names:
        raise UserError(
            f"{table.path} has no field {field!r}; did you mean --field={nearest(field, names)!r}?"
        )
    for name in names.keys() & ADDED:
        raise UserError(f"{table.path} already has {name}, which augment adds. Rename it.")


def _every_text(path: epath.Path) -> Iterator[str]:
    """Every line of a text file, or every cell of a table: a test set may have two sides."""
    if not kind_of(path.name):
        yield from files.every_line(path)
        return
    table = Table(path)
    yield from table.columns  # In case there is no header.
    for number, row in enumerate(table.rows(), 1):
        if isinstance(row, str):
            raise UserError(f"--exclude: row {number} of {path} cannot be read: {row}.")
        yield from (leaf for leaf in jax.tree.leaves(row) if isinstance(leaf, str))
