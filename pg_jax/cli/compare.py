"""Compare runs by the keys that differ, their losses and their scores, over seeds."""

import argparse
import json


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("workdirs", nargs="+", metavar="DIR")
    add("--scores", action="append", default=[], metavar="FILE", help="the JSON of evaluate")
    add("--choice", choices=["first", "mean", "pick", "oracle"], default="first", help="its row")
    add("--format", choices=["table", "markdown", "json"], default="table")


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.evaluation import comparing

    found = comparing.compare(arguments.workdirs, arguments.scores, arguments.choice)
    if arguments.format == "json":
        print(json.dumps(found, indent=2))
    else:
        print(comparing.as_text(found, arguments.format == "markdown"))
