"""Score one or more models side by side."""

import argparse

from pg_jax.cli import job_flags, scoring_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    scoring_flags.add_for_models(parser, n=5)
    job_flags.add_temperature_and_beams(parser)
    scoring_flags.add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.evaluation import models, report

    options = {"temperature": arguments.temperature, "beams": arguments.beams}
    scores = models.evaluate(scoring_flags.trial(arguments), {"": options})
    print(report.render(scores, arguments.format))
