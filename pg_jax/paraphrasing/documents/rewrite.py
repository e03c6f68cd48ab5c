"""Paraphrases a document's prose, and keeps every other byte."""

import codecs
import dataclasses
import difflib
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator

from etils import epath

from pg_jax import storage
from pg_jax.data import files
from pg_jax.errors import UserError
from pg_jax.paraphrasing.documents.job import Item, Job, refuse_to_overwrite
from pg_jax.paraphrasing.documents.output import progress_file
from pg_jax.paraphrasing.documents.prose import markdown, messages, plain
from pg_jax.paraphrasing.documents.prose.paragraphs import Sentence, sentences_of
from pg_jax.paraphrasing.paraphraser import MAX_CHARACTERS
from pg_jax.paraphrasing.results import Result

MAX_BYTES = 10_000_000
_PARSERS = {"markdown": markdown.paragraphs, "text": plain.paragraphs, "json": messages.paragraphs}
_KINDS = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".mdx": "markdown",
    ".txt": "text",
    ".json": "json",
    ".arb": "json",
}

log = logging.getLogger(__name__)


class Document:
    def __init__(self, path: epath.Path, kind: str | None, encoding: str):
        self.path, self.kind = path, kind or _KINDS.get(files.suffix(path.name), "")
        if not self.kind:
            raise UserError(
                f"{path} does not end in {', '.join(_KINDS)}. Give --format, as one of "
                f"{', '.join(_PARSERS)}. For a table, use pg-jax augment."
            )
        with files.opened(path) as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it.")
        self.encoding = _keeping_the_mark(files.encoding_of(path, encoding) or "utf-8", data)
        try:
            self.text = data.decode(self.encoding)
            exact = self.text.encode(self.encoding) == data
        except UnicodeError:
            raise files.undecodable(str(path), self.encoding) from None
        if not exact:
            raise UserError(
                f"{path} cannot be written back exactly as {self.encoding}. Save it as UTF-8."
            )

    def sentences(self, language: str) -> Iterator[Sentence]:
        try:
            for paragraph in _PARSERS[self.kind](self.text):
                start, end = paragraph.place
                if end - start <= MAX_CHARACTERS:
                    yield from sentences_of(self.text, paragraph, language)
                else:
                    line = self.text.count("\n", 0, start) + 1
                    log.warning(
                        f"{self.path}:{line}: a paragraph of over {MAX_CHARACTERS:,} characters "
                        "stays as it is."
                    )
        except json.JSONDecodeError as error:
            raise UserError(f"{self.path}:{error.lineno}: it is not JSON: {error.msg}.") from None
        except RecursionError:
            raise UserError(f"{self.path} is nested too deeply to be read.") from None


def rewrite(job: Job, document: Document, diff: bool) -> tuple[Counter[str], str]:
    """Writes the new document. Returns the counts of what happened, and a diff if asked for."""
    refuse_to_overwrite(job.output, [document.path])
    text, written = document.text, []
    found = list(document.sentences(job.options["lang"] or "en"))
    sentences = [sentence for sentence in found if sentence.is_prose]
    if doubtful := len(found) - len(sentences):
        log.info(f"Texts that stay, as they are not written as sentences: {doubtful:,}.")
    # Each input answers for the source up to the next, so a resumed job notices any edit.
    cuts = [0, *(sentence.place.start for sentence in sentences[1:]), len(text)]

    def read() -> Iterator[Item]:
        if not sentences:
            yield Item(1, "", text)
        for number, sentence in enumerate(sentences, 1):
            keep = tuple(reading for reading, _ in sentence.fixed)
            yield Item(number, sentence.text, text[cuts[number - 1] : cuts[number]], keep)

    def render(item: Item, result: Result, counts: Counter[str]) -> bytes:
        source = item.row
        if sentences:
            sentence, first = sentences[item.number - 1], cuts[item.number - 1]
            if new := _best_that_fits(document.encoding, sentence, result, counts):
                start, end = sentence.place
                source = source[: start - first] + new + source[end - first :]
        written.append(source.encode(document.encoding))
        return written[-1]

    if diff and not job.output and not job.resume:
        job = dataclasses.replace(job, output=os.devnull)
    counts = job.run(read, True, render, {"format": document.kind, "encoding": document.encoding})
    if job.output and progress_file(job.output).is_file():
        progress_file(job.output).unlink()  # It would be litter among a site's pages.
    if not diff:
        return counts, ""
    data = storage.path(job.output or "").read_bytes() if job.resume else b"".join(written)
    return counts, _diff(text, data.decode(document.encoding), str(document.path))


def _best_that_fits(
    encoding: str, sentence: Sentence, result: Result, counts: Counter[str]
) -> str | None:
    counts["sentences found"] += 1
    for paraphrase in result.paraphrases:
        source = sentence.source_of(paraphrase.text)
        if source and source.encode(encoding, "ignore").decode(encoding) == source:
            counts["sentences rewritten"] += 1
            return source
    if result.paraphrases:
        why = "no paraphrase kept its markup"
    else:
        why = "no sample passed" if result.rejected else str(result.note)
    counts[f"sentences unchanged: {why}"] += 1
    return None


def _keeping_the_mark(encoding: str, data: bytes) -> str:
    """A codec that reads a byte-order mark as a character, and writes none of its own."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return f"{name}-le" if data.startswith(codecs.BOM_UTF16_LE) else f"{name}-be"
    return name


def _diff(before: str, after: str, name: str) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, name, name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
