"""Write blind, shuffled sheets for human raters."""

import argparse
import logging

from pg_jax import storage
from pg_jax.cli import scoring_flags
from pg_jax.saved import outputs

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    scoring_flags.add_for_files(parser)
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="a new folder, for sheets/ and key.json")
    add("--raters", type=int, default=3, help="(default: 3)")
    add("--raters-each", type=int, help="how many of them rate an input (default: all)")
    add("--scale", type=int, choices=[4, 5], default=5, help="the top rating (default: 5)")
    add("--count", type=int, default=200, help="inputs, drawn at random (default: 200)")
    add("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.evaluation import output_files
    from pg_jax.evaluation.ratings import sheets

    a, folder = arguments, storage.path(arguments.output)
    cases, systems = output_files.read(a.source, [], a.hypothesis, a.n, a.encoding or "")
    each = a.raters if a.raters_each is None else a.raters_each
    remedy = f"{folder} already has sheets, which may hold ratings. Give a new --output."
    with outputs.drafted(folder, [sheets.KEY, sheets.SHEETS], remedy=remedy) as draft:
        count = sheets.export(cases, systems, draft, a.raters, each, a.scale, a.count, a.seed)
    log.info(
        f"{count:,} inputs are on the {a.raters} sheets in {folder / sheets.SHEETS}. "
        f"Keep {folder / sheets.KEY} from the raters."
    )
