"""The errors that the command line reports without a traceback, each with its exit status."""

import difflib
import re
from collections.abc import Iterable


class ReportedError(Exception):
    status = 1


class UserError(ReportedError, ValueError):
    """A mistake in an option or a file. The message names it and gives the remedy."""

    status = 2


class ArgumentError(UserError):
    """Its message names flags, such as --top-k. A Python caller is told of `top_k` instead."""

    def __str__(self) -> str:
        flag = r"(?<![\w'\"-])--([a-z][a-z-]*)"
        return re.sub(flag, lambda found: found[1].replace("-", "_"), self.args[0])


class UnreachableError(UserError):
    """A download failed, through no mistake that we can name."""

    status = 69


class DivergedError(ReportedError):
    """Training met a number that is not finite."""


class StorageError(ReportedError):
    """The work directory's disk or bucket failed us."""

    status = 74


class StoppedError(ReportedError):
    """Training was asked to stop, and can be resumed."""

    status = 75


def nearest(name: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(valid), n=1, cutoff=0)[0]


def nearest_multiples(value: int, factor: int) -> str:
    lower = value // factor * factor
    return f"{lower} or {lower + factor}" if lower else str(factor)


def first_line(error: BaseException) -> str:
    """A library's reason, short enough for one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.partition("\n")[0].partition(" [")[0][:300]
