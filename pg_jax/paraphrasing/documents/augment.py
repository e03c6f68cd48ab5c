"""Adds paraphrased copies of a table's rows, or of a Rasa file's examples."""

import csv
import functools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence

import jax
from etils import epath

from pg_jax import storage
from pg_jax.data import files, readers
from pg_jax.data.formats import Reading, records
from pg_jax.data.formats.tables import Head
from pg_jax.errors import UserError
from pg_jax.paraphrasing.documents.job import Item, Job, refuse_to_overwrite
from pg_jax.paraphrasing.documents.slots import inline, rasa
from pg_jax.paraphrasing.documents.slots.alignment import SlotError
from pg_jax.paraphrasing.documents.slots.columns import (
    AnnotatedRow,
    SlotColumns,
    find_slot_columns,
    plain_text,
)
from pg_jax.paraphrasing.documents.tables import Row, Table, kind_of
from pg_jax.paraphrasing.results import Result
from pg_jax.text.folding import fold
from pg_jax.text.symbols import adds_symbols

ADDED = ("source_row", "paraphrase_rank")
_EXCLUDED = "it is in --exclude"

log = logging.getLogger(__name__)


def augment(
    job: Job,
    path: epath.Path,
    field: str,
    exclude: str,
    reading: Reading,
    slots: Sequence[str] = (),
    copied: Sequence[str] = (),
) -> Counter[str]:
    """Writes each row and then its paraphrases. Returns the counts of what happened.

    `slots` names the columns of offsets, tags or tokens that have unusual names.
    `copied` names those that only seem to depend on the text.
    """
    is_rasa = files.suffix(path.name) in rasa.SUFFIXES
    table = rasa.RasaFile(path, reading.encoding) if is_rasa else Table(path, field, reading)
    for name in set(table.columns).intersection(ADDED):
        raise UserError(f"{path} already has {name}, which augment adds. Rename it.")
    if job.output and _kind_of(job.output) not in (table.kind, None):
        raise UserError(f"The output is {table.kind}, like the input. Name --output to match.")
    if is_rasa and job.shard:
        raise UserError("A part of a Rasa file is not a Rasa file. Leave out --shard.")
    refuse_to_overwrite(job.output, [path, *files.expand(exclude)])
    texts = (text for file in files.expand(exclude) for text in _every_text(file, reading))
    excluded = {fold(form) for text in texts for form in {text, inline.plain(text)}}

    def whole_rows() -> Iterator[Row]:
        return (row for row in table.rows() if isinstance(row, dict))

    try:
        columns = find_slot_columns(whole_rows, table.field, slots, copied)
    except RecursionError:
        raise UserError(f"{path} has a row that is nested too deeply. Flatten it.") from None
    # The row's text that each text stands for. There is only one, as rows' labels may differ.
    originals = (_key(plain_text(row, columns)) for row in whole_rows())
    owners = {key: key for key in originals}
    is_first = True

    def read() -> Iterator[Item]:
        for number, row in enumerate(table.rows(), 1):
            if isinstance(row, str):
                yield Item(number, "", row)
            elif (text := plain_text(row, columns)) and fold(text) in excluded:
                yield Item(number, "", _EXCLUDED)
            else:
                try:
                    yield Item(number, text, row, AnnotatedRow(row, columns).utterance.values)
                except SlotError:
                    yield Item(number, "", row)

    def render(item: Item, result: Result, counts: Counter[str]) -> str:
        nonlocal is_first
        if is_first and counts["rows read"] and job.output:  # The job is resumed.
            owner = 0
            for row in table.read_back(storage.path(job.output)):  # Each precedes its paraphrases.
                owner = owners.setdefault(_key(plain_text(row, columns)), owner)
        is_first = False
        counts["rows read"] += 1
        if isinstance(item.row, str):
            counts[f"rows left out: {item.row}"] += 1
            rows = []
        else:
            rows = [item.row, *_new_rows(item, result, columns, excluded, owners, counts)]
        if isinstance(table, rasa.RasaFile):
            return table.lines(item.number, rows)
        added = (dict(zip(ADDED, (item.number, rank), strict=True)) for rank in range(len(rows)))
        return "".join(table.line(row | more) for row, more in zip(rows, added, strict=True))

    settings: dict[str, object] = {
        "field": table.field,
        "exclude": readers.fingerprint(exclude)[:12],
    }
    # The encoding is left out, as the rows' digest shows any change that it makes.
    settings |= {"delimiter": reading.delimiter, "quoting": reading.quoting}
    if columns.names():
        log.info(f"Slots are rebuilt in {', '.join(map(repr, columns.names()))}.")
    settings["slots"] = columns.names() or None
    if isinstance(table, rasa.RasaFile):  # Its other lines are copied too, and are in no row.
        settings["file"] = table.digest
    return job.run(read, True, render, settings, table.header(ADDED))


def _new_rows(
    item: Item,
    result: Result,
    columns: SlotColumns,
    excluded: set[str],
    owners: dict[int, int],
    counts: Counter[str],
) -> list[Row]:
    """A row for each paraphrase that may be written."""
    if not item.text and not isinstance(item.row.get(columns.field), str | list | None):
        counts["rows with no paraphrase: it is not text"] += 1
        return []
    try:
        source = AnnotatedRow(item.row, columns)
    except SlotError as error:
        log.warning(f"Row {item.number} gets no paraphrase: {error}.")
        counts["rows with no paraphrase: its slots cannot be read"] += 1
        return []
    if source.utterance.cuts_a_word():
        counts["rows with a slot that starts or ends inside a word: check their offsets"] += 1
    rows, owner = [], _key(item.text)
    counts.update({f"samples rejected: {why}": n for why, n in result.rejected.items()})
    for text, _ in result.paraphrases:
        if fold(text) in excluded:
            counts["samples rejected: in --exclude"] += 1
        elif owners.get(_key(text), owner) != owner:
            counts["samples rejected: it is another row's text"] += 1
        elif adds_symbols(item.text, text):  # The cell as a whole, and not sentence by sentence.
            counts["samples rejected: symbol"] += 1
        else:
            try:
                rows.append(source.with_text(text))
                owners[_key(text)] = owner
            except SlotError as error:
                counts[f"samples rejected: {error}"] += 1
    counts["paraphrases written"] += len(rows)
    if not rows:
        why = "no sample passed" if result.rejected or result.paraphrases else result.note
        counts[f"rows with no paraphrase: {why}"] += 1
    return rows


def _key(text: str) -> int:
    return hash(fold(text))


def _kind_of(name: str) -> str | None:
    return rasa.RasaFile.kind if files.suffix(name) in rasa.SUFFIXES else kind_of(name)


def _every_text(path: epath.Path, reading: Reading) -> Iterator[str]:
    """Every line of a text file, and every cell of a table: a test set may have two sides."""
    suffix = files.suffix(path.name)
    if suffix == ".tmx":
        for example in readers.read(str(path)):
            yield from (example.source, example.target)
    elif suffix in rasa.SUFFIXES:
        examples = rasa.RasaFile(path, reading.encoding)
        yield from (row[examples.field] for row in examples.rows())
    elif suffix in records.SUFFIXES:
        for number, record in records.load(path, files.encoding_of(path, reading.encoding)):
            if record is None:
                raise UserError(f"--exclude: line {number} of {path} is not JSON.")
            yield from (leaf for leaf in jax.tree.leaves(record) if isinstance(leaf, str))
            cells = record.values() if isinstance(record, dict) else ()
            token_lists = (cell for cell in cells if isinstance(cell, list))
            yield from (" ".join(map(str, tokens)) for tokens in token_lists)
    else:
        head = Head(path, reading, limit=None)
        lines = functools.partial(files.lines, path, head.encoding, None)
        # Folding drops quotes, so both readings of them can be taken.
        yield from (text for line in lines() for text in (line, *line.split("\t")))
        first = next(filter(str.strip, lines()), "")
        likely = {head.shape().delimiter, *(mark for mark in ",;|\t" if mark in first)}
        for delimiter in likely if kind_of(path.name) else ():
            try:
                for row in csv.reader(lines(), delimiter=delimiter):
                    yield from row
            except csv.Error as error:
                raise UserError(f"--exclude: {path} cannot be read: {error}.") from None
