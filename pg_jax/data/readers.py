"""Reads whatever a data option names into tidy examples."""

import contextlib
import functools
import hashlib
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal

from etils import epath

from pg_jax.data import assumed_language, files, labels, toy
from pg_jax.data.examples import Example
from pg_jax.data.formats import (
    UNSTATED,
    Found,
    Reading,
    Skip,
    Skipped,
    aligned,
    datasets,
    delimited,
    records,
    tmx,
)
from pg_jax.data.formats.tables import Head
from pg_jax.errors import UserError
from pg_jax.text import languages
from pg_jax.text.sentences import starts

Content = Literal["pairs", "text", "any"]

_MISPLACED = {
    "text": "pairs, but config.data.monolingual takes plain text.",
    "pairs": "plain text, not pairs. Text goes in config.data.monolingual. For Moses files, name "
    "both, as in 'corpus.en,corpus.es'. For a table, give --columns (config.data.columns).",
}

log = logging.getLogger(__name__)


def read(
    spec: str,
    reading: Reading = Reading(),  # noqa: B008
    content: Content = "pairs",
    skipped_in_all: Counter[str] | None = None,
    strict: bool = False,
    classes: Collection[str] = (),
) -> Iterator[Example]:
    """Reads comma-separated files, globs and datasets. Plain text is split into sentences.

    `strict` is for training and scoring: a doubt about the language or the labels is then an
    error, not a warning. `classes` are the labels that a config names, which may be any numbers.
    """
    if spec in toy.CORPORA:
        return iter(toy.CORPORA[spec]())
    # Here, so that a missing one is refused at once.
    sources = _sources(spec, reading, content, strict)

    def examples() -> Iterator[Example]:
        for name, read_source in sources:
            log.info(f"Reading {name}.")
            skipped, example = Skipped(), None
            try:
                found = read_source(skipped)
                if reading.label_threshold:
                    found = _with_threshold(found, name, read_source, reading.label_threshold)
                elif not any(map(labels.is_grade, classes)):
                    found = _questioning_grades(found, name, strict)
                for example in _tidied(name, found, content, skipped):
                    yield example
            finally:
                skipped.report(name)
            if skipped_in_all is not None:
                skipped_in_all.update(skipped.counts)
            if example is None:
                raise UserError(f"{name} holds no example. Mend it or leave it out.")

    return examples()


def fingerprint(spec: str) -> str:
    """Hashes what the files hold and the languages in their names, to notice a change."""
    names, paths = ([spec], []) if spec in toy.CORPORA else _datasets_and_files(spec)
    digest = hashlib.sha256("".join(names).encode())
    for path in paths:
        named = languages.in_name(path.name) or delimited.manythings_language(path.name)
        digest.update(repr(named).encode())
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """A second reading of the same files has nothing new to say."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def _datasets_and_files(spec: str) -> tuple[list[str], list[epath.Path]]:
    pieces = spec.split(",")
    names = [piece.strip() for piece in pieces if piece.strip().startswith(datasets.PREFIX)]
    paths = files.expand(",".join(piece for piece in pieces if piece.strip() not in names))
    for path in itertools.filterfalse(files.is_rereadable, paths):
        raise UserError(f"{path} is read more than once, so it must be a file, not a pipe.")
    return names, paths


def _sources(
    spec: str, reading: Reading, content: Content, strict: bool
) -> list[tuple[str, Callable[[Skip], Found]]]:
    names, paths = _datasets_and_files(spec)
    groups = [[path] for path in paths] if content == "text" else aligned.grouped(paths)

    def read_group(group: Sequence[epath.Path], skip: Skip) -> Found:
        name = aligned.corpus_name(group[0]) if len(group) > 1 else group[0].name
        found = _read_files(group, reading, content, skip)
        return assumed_language.filled_in(found, name, reading.default_language, strict)

    return [
        *((" with ".join(map(str, g)), functools.partial(read_group, g)) for g in groups),
        *((name, datasets.reader(name, reading)) for name in names),
    ]


def _read_files(
    paths: Sequence[epath.Path], reading: Reading, content: Content, skip: Skip
) -> Found:
    path, suffix = paths[0], files.suffix(paths[0].name)
    if len(paths) > 1:
        return aligned.read(paths, reading, skip)
    if suffix == ".tmx":
        return tmx.read(path, skip)
    if suffix in records.SUFFIXES:
        return records.read(path, reading, skip)
    head = Head(path, reading)
    may_be_table = content != "text" or suffix in (".csv", ".tsv")
    if may_be_table and (found := delimited.read(path, head, reading, skip)):
        return found
    language = UNSTATED[-1]
    lines = enumerate(files.lines(path, head.encoding), 1)
    return ((n, Example("", line, language, language)) for n, line in lines if line.strip())


def _with_threshold(
    found: Found, name: str, read_again: Callable[[Skip], Found], threshold: float
) -> Found:
    """One threshold serves many files, so those that have only 0 and 1, or no label, keep them."""
    with without_warnings():
        graded = any(labels.is_grade(example.label) for _, example in read_again(Skipped()))
    if not graded:
        log.info(f"{name} has no graded label, so the threshold does not apply to it.")
        return found
    return ((n, e._replace(label=labels.by_threshold(e.label, threshold))) for n, e in found)


def _questioning_grades(found: Found, name: str, strict: bool) -> Found:
    for number, example in found:
        if labels.is_grade(example.label):
            question = (
                f"{name}:{number}: the label {example.label[:20]} is a grade, so label 1 may not "
                f"mean a paraphrase. Give the lowest grade that does: {labels.THRESHOLD_OPTION}."
            )
            if strict:
                raise UserError(question)
            log.warning(question)
            yield number, example
            yield from found
            return
        yield number, example


def _tidied(name: str, found: Found, content: Content, skip: Skip) -> Iterator[Example]:
    for number, example in found:
        source, target, source_lang, target_lang, label, image, others = example
        if content == ("text" if source else "pairs"):
            raise UserError(f"{name} holds {_MISPLACED[content]}")
        source, target = source.strip(), target.strip()
        whole = f"{source}|{target}|{label}{image}"
        if others:
            whole += "".join(itertools.chain(*others))
        # Most text is tidy already: no other white space is printable, nor is a surrogate.
        if not whole.isprintable() or "  " in whole:
            source, target = " ".join(source.split()), " ".join(target.split())
            if not files.is_text(whole):
                skip("its bytes are not text", number)
                continue
        if source:
            yield Example(source, target, source_lang, target_lang, label, image, others)
        elif not target:
            skip("the text is empty", number)
        elif others:  # They describe the whole text, as it is.
            yield example
        else:
            cuts = sorted({0, *starts(target, target_lang), len(target)})
            for start, end in itertools.pairwise(cuts):
                if sentence := target[start:end].strip():
                    yield Example("", sentence, target_lang, target_lang)
