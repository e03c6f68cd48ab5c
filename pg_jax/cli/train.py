"""Train a model, or resume one."""

import argparse


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, help="NAME:VARIANT, as in lm:small, or FILE.py:VARIANT"
    )
    parser.add_argument("--workdir", required=True, help="where the run is kept")
    parser.epilog = "Override any config key as in --config.train.steps=2000."


def run(arguments: argparse.Namespace) -> None:
    from pg_jax import config, experiment

    overrides = {
        name.removeprefix("config."): value
        for name, value in vars(arguments).items()
        if name.startswith("config.")
    }
    experiment.train(config.load(arguments.config, overrides), arguments.workdir)
