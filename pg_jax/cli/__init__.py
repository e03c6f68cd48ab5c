"""The `pg-jax` command. Each subcommand imports its slow libraries only when it runs."""

import argparse
import errno
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from pg_jax import config
from pg_jax.cli import config_flags
from pg_jax.errors import ArgumentError, ReportedError, StorageError, UserError, nearest

_NAMES = (
    "train",
    "plan",
    "doctor",
    "generate",
    "augment",
    "rewrite",
    "check",
    "evaluate",
    "score",
    "sweep",
    "ratings export",
    "ratings report",
    "inspect",
    "compare",
    "export",
    "data show",
    "data stats",
    "data split",
    "data mine",
    "data download",
    "data prepare",
)
# A command is the module of its name, with `add_flags` and `run`: `data show` is data/show.py.
_COMMANDS = {name: import_module(f"pg_jax.cli.{name.replace(' ', '.')}") for name in _NAMES}
_NEED_A_CONFIG = ("train", "plan", "data prepare")
# `doctor` takes one so that a launcher can hand it the flags of train.
_TAKE_A_CONFIG = (*_NEED_A_CONFIG, "data stats", "data download", "doctor")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A file's name or content must not move the cursor, retitle the terminal or reverse a line.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], self.format(record))
        tqdm.write(text, file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    log = logging.getLogger("pg_jax")
    log.handlers, log.propagate = [_AboveProgressBar()], False
    log.setLevel(logging.INFO)
    _hide_orbax_tracebacks()
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except ReportedError as error:
        log.error(f"pg-jax: {error.args[0] if isinstance(error, ArgumentError) else error}")
        return error.status
    except KeyboardInterrupt:
        log.error("pg-jax: interrupted.")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return 141
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        place = error.filename or "The output"
        log.error(f"pg-jax: {place} cannot be written: {error.strerror}. Make room, and try again.")
        return StorageError.status
    finally:
        _drop_unwritable_output()
    return 0


def _drop_unwritable_output() -> None:
    """Otherwise Python tries it again at exit, prints that error and changes the status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _hide_orbax_tracebacks() -> None:
    """It logs the errors that we report, and abandons the reads or writes beside a failed one.

    Each of those then fails too, whenever the garbage collector closes it.
    """

    report = sys.__unraisablehook__  # At exit, `sys` may be gone before the last object is.

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        error = event.exc_value
        abandoned_read = error and isinstance(error.__cause__, GeneratorExit)
        if not abandoned_read and str(error) != "Event loop is closed":
            report(event)

    sys.unraisablehook = unraisable
    for library in ("absl", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def _run(argv: list[str]) -> None:
    if argv[:1] in (["data"], ["ratings"]):
        argv = [f"{argv[0]} {argv[1]}", *argv[2:]] if argv[1:2] and argv[1][:1] != "-" else []
    if not argv or argv[0] in ("-h", "--help"):
        print("usage: pg-jax COMMAND [--help] ...\n")
        for name, module in _COMMANDS.items():
            print(f"  {name:16}{module.__doc__}")
        return
    name, *flags = argv
    if name not in _COMMANDS:
        raise UserError(f"{name!r} is not a command; did you mean {nearest(name, _COMMANDS)}?")
    command = _COMMANDS[name]
    parser = _Parser(f"pg-jax {name}", description=command.__doc__, allow_abbrev=False)
    command.add_flags(parser)
    own_code = "a Python file that registers a method of your own"
    parser.add_argument("--import", dest="own_code", metavar="FILE.py", type=Path, help=own_code)
    if name in _TAKE_A_CONFIG:
        config_flags.add_flags(parser, flags, required=name in _NEED_A_CONFIG)
    arguments, unknown = parser.parse_known_intermixed_args(flags)
    if unknown:
        flag = unknown[0].partition("=")[0]
        valid = [word for word in parser.format_help().split() if word.startswith("--")]
        keys = config_flags.overrides_named(flag, arguments) if name in _TAKE_A_CONFIG else []
        meant = " or ".join(keys) or nearest(flag, valid)
        hint = f"; did you mean {meant}?" if flag.startswith("-") else "."
        raise UserError(f"{parser.prog} does not take {flag}{hint}")
    if arguments.own_code:
        config.run_users_file(arguments.own_code, "file")
    command.run(arguments)
