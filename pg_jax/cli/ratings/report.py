"""Give the mean ratings on filled sheets, and Cohen's kappa."""

import argparse

from pg_jax import storage
from pg_jax.cli import reading_flags, scoring_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --output of `ratings export`")
    parser.add_argument("sheets", nargs="*", metavar="SHEET", help="(default: DIR/sheets/*.csv)")
    reading_flags.add_for_tables(parser)
    scoring_flags.add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.data import files
    from pg_jax.evaluation.ratings import reading, sheets, summary

    folder = storage.path(arguments.folder)
    key = reading.read_key(folder / sheets.KEY)
    paths = [path for name in arguments.sheets for path in files.expand(name)]
    paths = paths or storage.matching(folder / sheets.SHEETS, "[!.]*.csv")
    ratings = reading.read(key, paths, reading_flags.reading(arguments))
    print(summary.render(summary.summarise(key, ratings), arguments.format))
