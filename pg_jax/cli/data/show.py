"""Print files' examples as they are read, as JSON lines."""

import argparse
import itertools
import sys

from pg_jax.cli import reading_flags
from pg_jax.data.formats.records import json_line
from pg_jax.errors import UserError


def add_flags(parser: argparse.ArgumentParser) -> None:
    reading_flags.add_for_examples(parser)
    parser.add_argument("--limit", type=int, help="stop after this many")


def run(arguments: argparse.Namespace) -> None:
    if (arguments.limit or 0) < 0:
        raise UserError("--limit must be 0 or more.")
    for example in itertools.islice(reading_flags.examples(arguments), arguments.limit):
        record = example._asdict()
        del record["others"]
        if not example.image_id:
            del record["image_id"]
        sys.stdout.buffer.write(json_line(record).encode())
    sys.stdout.flush()
