"""Add paraphrased rows to a CSV, TSV, JSONL or Rasa file."""

import argparse

from pg_jax.cli import job_flags, reading_flags
from pg_jax.config import split_list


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
    from pg_jax.paraphrasing.documents.augment import augment

    path = job_flags.rereadable_file(arguments.file)
    counts = augment(
        job_flags.job(arguments),
        path,
        arguments.field,
        arguments.exclude,
        reading_flags.reading(arguments),
        split_list(arguments.slots),
        split_list(arguments.copy),
    )
    job_flags.log_counts(counts, first=("rows read", "paraphrases written"))
