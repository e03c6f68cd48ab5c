"""`--config` and its overrides, which several commands share."""

import argparse
from collections.abc import Mapping, Sequence

from pg_jax import config
from pg_jax.config import Config
from pg_jax.errors import UserError


def add_flags(parser: argparse.ArgumentParser, given: Sequence[str], required: bool) -> None:
    parser.add_argument(
        "--config", required=required, help="NAME:VARIANT, as in lm:small, or FILE.py:VARIANT"
    )
    parser.epilog = "Override any config key as in --config.train.steps=2000."
    # Config keys are known only once the config is loaded, so declare the ones that were given.
    for flag in {flag.partition("=")[0] for flag in given if flag.startswith("--config.")}:
        parser.add_argument(flag, dest=flag[2:], help=argparse.SUPPRESS)


def request(arguments: argparse.Namespace, more: Mapping[str, str] | None = None) -> config.Request:
    asked = config.request(arguments.config, _overrides(arguments) | dict(more or {}))
    values, keys = config.flatten(asked.config), config.registry.find(asked.config.method).keys
    for name in _overrides(arguments):
        if (decider := keys[name].dictated_by) and values[decider]:
            raise UserError(f"config.{decider} decides config.{name}. Leave out --config.{name}.")
    return asked


def load(arguments: argparse.Namespace, more: Mapping[str, str] | None = None) -> Config:
    return request(arguments, more).config


def load_if_given(
    arguments: argparse.Namespace, more: Mapping[str, str] | None = None
) -> Config | None:
    if not arguments.config and (overrides := _overrides(arguments)):
        raise UserError(f"--config.{min(overrides)} needs a --config to override.")
    return load(arguments, more) if arguments.config else None


def overrides_named(flag: str, arguments: argparse.Namespace) -> list[str]:
    """Returns the overrides whose keys end like a flag: --config.train.steps for --steps."""
    keys = config.flatten(config.load(arguments.config)) if arguments.config else {}
    name = flag.lstrip("-").replace("-", "_")
    return [f"--config.{key}" for key in keys if f".{key}".endswith(f".{name}")]


def _overrides(arguments: argparse.Namespace) -> dict[str, str]:
    return {
        name.removeprefix("config."): value
        for name, value in vars(arguments).items()
        if name.startswith("config.")
    }
