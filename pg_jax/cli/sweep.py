"""Plot relevance against diversity, one point a temperature."""

import argparse

from pg_jax import storage
from pg_jax.cli import job_flags, scoring_flags
from pg_jax.errors import UserError
from pg_jax.saved import outputs


def add_flags(parser: argparse.ArgumentParser) -> None:
    scoring_flags.add_for_models(parser, n=10)
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="for sweep.csv, .json, .pdf and .png")
    job_flags.add_overwrite(parser)
    add("--temperatures", default="0.4,0.6,0.8,1,1.2,1.5", help="(default: %(default)s)")
    add("--label", action="append", help="in the legend, once for each --model")


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.evaluation import sweep, systems

    try:
        temperatures = sorted({float(part) for part in arguments.temperatures.split(",")})
    except ValueError:
        raise UserError("--temperatures must be numbers, as in 0.5,1,1.5.") from None
    labels = arguments.label or arguments.model
    if len(labels) != len(arguments.model):
        raise UserError("Give one --label for each --model, or none.")
    trial, folder = scoring_flags.trial(arguments), storage.path(arguments.output)
    systems.require_distinct(labels, "--label")
    with outputs.drafted(folder, sweep.FILES, arguments.overwrite, inputs=arguments.files) as draft:
        sweep.run(trial, labels, temperatures, draft)
    print(*(folder / name for name in sweep.FILES), sep="\n")
