"""Paraphrase or translate text with a trained model."""

import argparse
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from pg_jax.cli import job_flags, reading_flags
from pg_jax.errors import UserError
from pg_jax.paraphrasing.results import Result

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT")
    parser.add_argument("--input", help="a file with one text a line, or - for standard input")
    parser.add_argument("--format", choices=["text", "jsonl"], default="text")
    reading_flags.add_for_text(parser)
    job_flags.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.data.formats.records import json_line
    from pg_jax.paraphrasing.documents.job import Item

    def render(item: Item, result: Result, _: Counter[str]) -> str:
        if arguments.format == "jsonl":
            return json_line(_record(result))
        if result.note:
            found = len(result.paraphrases)
            log.warning(f"Input {item.number}: {found} of {arguments.n}; {result.note}.")
        lines = (" ".join(paraphrase.text.splitlines()) for paraphrase in result.paraphrases)
        return "\n" * (item.number > 1 and arguments.n > 1) + "\n".join(lines) + "\n"

    def read() -> Iterable[Item]:
        ends = "\r\n" if arguments.input else ""
        return (Item(number, text.rstrip(ends)) for number, text in enumerate(texts(), 1))

    texts, rereadable = _texts(arguments)
    job_flags.job(arguments).run(read, rereadable, render, {"format": arguments.format})


def _texts(arguments: argparse.Namespace) -> tuple[Callable[[], Iterable[str]], bool]:
    """A way to read the inputs, and whether it works more than once."""
    from pg_jax.data import files
    from pg_jax.paraphrasing.documents.job import refuse_to_overwrite

    if bool(arguments.texts) == bool(arguments.input):
        raise UserError("Give either TEXT arguments or --input=FILE (- for standard input).")
    if arguments.texts:
        try:
            texts = [os.fsencode(text).decode() for text in arguments.texts]
        except UnicodeError:
            raise UserError(
                "A TEXT argument is not UTF-8. Check the terminal's encoding."
            ) from None
        return lambda: texts, True
    given = arguments.encoding or ""
    if arguments.input == "-":
        refuse_to_overwrite(arguments.output, [Path("/dev/stdin")])
        return lambda: files.lines_of(sys.stdin.buffer, "standard input", given, limit=None), False
    path = job_flags.input_file(arguments.input)
    refuse_to_overwrite(arguments.output, [path])
    encoding = files.encoding_of(path, given)
    return lambda: files.lines(path, encoding, limit=None), files.is_rereadable(path)


def _record(result: Result) -> dict[str, object]:
    paraphrases = [
        {
            "text": p.text,
            "score": round(p.score, 4),
            "confidence": p.confidence and round(p.confidence, 4),
        }
        for p in result.paraphrases
    ]
    text = result.text.encode(errors="surrogateescape").decode(errors="replace")
    return {"text": text, "paraphrases": paraphrases, "note": result.note}
