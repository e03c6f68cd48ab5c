"""Tokenise a config's data once, into config.data.store, for many runs."""

import argparse

from pg_jax.cli import config_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has only the config's."""


def run(arguments: argparse.Namespace) -> None:
    from pg_jax import run_setup

    print(run_setup.prepare_store(config_flags.load(arguments)))
