"""The `pg-jax` command. Each subcommand imports what it needs only when it runs."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

from pg_jax.cli import augment, generate, inspect, train
from pg_jax.errors import DivergedError, UnreachableError, UserError, nearest

_COMMANDS = {"train": train, "generate": generate, "augment": augment, "inspect": inspect}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    log = logging.getLogger("pg_jax")
    log.handlers, log.propagate = [_AboveProgressBar()], False
    log.setLevel(logging.INFO)
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
    except (UserError, DivergedError) as error:
        log.error(f"pg-jax: {error}")
        return {UserError: 2, UnreachableError: os.EX_UNAVAILABLE, DivergedError: 1}[type(error)]
    except KeyboardInterrupt:
        log.error("pg-jax: interrupted.")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _run(argv: list[str]) -> None:
    if not argv or argv[0] in ("-h", "--help"):
        print("usage: pg-jax COMMAND [--help] ...\n")
        for name, module in _COMMANDS.items():
            print(f"  {name:10}{module.__doc__}")
        return
    name, *flags = argv
    if name not in _COMMANDS:
        raise UserError(f"{name!r} is not a command; did you mean {nearest(name, _COMMANDS)}?")
    command = _COMMANDS[name]
    parser = _Parser(f"pg-jax {name}", description=command.__doc__, allow_abbrev=False)
    command.add_flags(parser)
    # Config keys are known only once the config is loaded, so declare the ones that were given.
    if command is train:
        for flag in {flag.partition("=")[0] for flag in flags if flag.startswith("--config.")}:
            parser.add_argument(flag, dest=flag[2:], help=argparse.SUPPRESS)
    arguments, unknown = parser.parse_known_intermixed_args(flags)
    if unknown:
        flag = unknown[0].partition("=")[0]
        valid = [word for word in parser.format_help().split() if word.startswith("--")]
        hint = f"; did you mean {nearest(flag, valid)}?" if flag.startswith("-") else "."
        raise UserError(f"{parser.prog} does not take {flag}{hint}")
    command.run(arguments)
