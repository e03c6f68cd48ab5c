"""See whether a config fits a TPU slice or some GPUs, without them."""

import argparse
import json

from pg_jax.cli import config_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--topology", required=True, help="a slice or a number of GPUs: v4-32, v5e-16, h100-8 ..."
    )
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parser.add_argument(
        "--save-programs", metavar="DIR", help="write each stage's compiled step as STAGE.txt"
    )


def run(arguments: argparse.Namespace) -> None:
    from pg_jax import storage
    from pg_jax.training.planning import plan, report

    programs = storage.path(arguments.save_programs) if arguments.save_programs else None
    facts = plan.make(config_flags.load(arguments), arguments.topology, programs)
    print(json.dumps(facts, indent=2) if arguments.format == "json" else report.as_text(facts))
