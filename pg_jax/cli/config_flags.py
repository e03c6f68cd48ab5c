"""`--config` and its overrides, which `train` and `plan` share."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pg_jax.config import Config


def add_flags(parser: argparse.ArgumentParser, given: Sequence[str]) -> None:
    parser.add_argument(
        "--config", required=True, help="NAME:VARIANT, as in lm:small, or FILE.py:VARIANT"
    )
    parser.epilog = "Override any config key as in --config.train.steps=2000."
    # Config keys are known only once the config is loaded, so declare the ones that were given.
    for flag in {flag.partition("=")[0] for flag in given if flag.startswith("--config.")}:
        parser.add_argument(flag, dest=flag[2:], help=argparse.SUPPRESS)


def load(arguments: argparse.Namespace) -> "Config":
    from pg_jax import config

    overrides = {
        name.removeprefix("config."): value
        for name, value in vars(arguments).items()
        if name.startswith("config.")
    }
    return config.load(arguments.config, overrides)
