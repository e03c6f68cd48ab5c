"""Add paraphrased rows to a CSV, TSV, JSONL or Rasa file."""

import argparse
import logging

from pg_jax.cli import job_flags, reading_flags
from pg_jax.config import split_list
from pg_jax.errors import UserError

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--field", default="text", help="the column to rewrite (default: text)")
    parser.add_argument(
        "--slots", default="", help="columns of offsets, BIO tags or tokens, if unusually named"
    )
    parser.add_argument(
        "--copy", default="", help="columns to copy, though they seem to depend on the text"
    )
    parser.add_argument("--exclude", default="", help="files of sentences to keep out")
    reading_flags.add_for_tables(parser)
    job_flags.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.data import files
    from pg_jax.paraphrasing.documents.augment import augment

    path = job_flags.input_file(arguments.file)
    if not files.is_rereadable(path):
        raise UserError("augment reads its input twice, so it needs a file, not a pipe.")
    counts = augment(
        job_flags.job(arguments),
        path,
        arguments.field,
        arguments.exclude,
        reading_flags.reading(arguments),
        split_list(arguments.slots),
        split_list(arguments.copy),
    )
    for name in ("rows read", "paraphrases written"):
        log.info(f"{counts.pop(name, 0):>11,} {name}")
    for name, count in sorted(counts.items()):
        log.info(f"{count:>11,} {name}")
