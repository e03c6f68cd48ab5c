"""Download TensorFlow Datasets: those named, or all that a config reads."""

import argparse
import logging

from pg_jax.cli import config_flags
from pg_jax.errors import UserError

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="tfds:NAME")


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.config import split_list
    from pg_jax.data.formats import datasets
    from pg_jax.data.preparing.prepared import FILE_KEYS

    names = [datasets.PREFIX + name.removeprefix(datasets.PREFIX) for name in arguments.names]
    if config := config_flags.load_if_given(arguments):
        listed = (item for key in FILE_KEYS for item in split_list(config.data[key]))
        names += [item for item in listed if item.startswith(datasets.PREFIX)]
    if not names:
        raise UserError("Give tfds:NAME, or a --config that names some.")
    for name in names:
        log.info(f"{name} is in {datasets.download(name)}.")
