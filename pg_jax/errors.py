"""The errors that the command line reports without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in an option or a file. The message names it and gives the remedy."""


class UnreachableError(UserError):
    """A download failed, through no mistake that we can name."""


class DivergedError(RuntimeError):
    """Training met a number that is not finite."""


def nearest(name: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(valid), n=1, cutoff=0)[0]
