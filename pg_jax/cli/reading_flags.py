"""The flags that settle how an ambiguous file is read, and which of its pairs count."""

import argparse
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pg_jax.config import Config
from pg_jax.config.keys import ratio
from pg_jax.data.examples import Example
from pg_jax.data.filters import Filters
from pg_jax.data.formats import Reading
from pg_jax.errors import UserError

_NAMES = ("columns", "default_language", "encoding", "delimiter", "quoting", "label_threshold")
_FILTERS = ("max_length_ratio", "same_numbers")


def add_for_text(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", help="of files that are not UTF-8, such as cp1252")


def add_for_tables(parser: argparse.ArgumentParser) -> None:
    add_for_text(parser)
    parser.add_argument("--delimiter", help="one character, or tab (default: found from the file)")
    parser.add_argument("--quoting", choices=["auto", "csv", "none"], help="whether quotes quote")


def add_for_examples(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a glob or tfds:NAME")
    add_for_pairs(parser)


def add_for_pairs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--columns", help="SOURCE,TARGET[,LABEL] or ROLE=COLUMN,... by name or number")
    add("--default-language", help="of a file that names none (default: en)")
    add_for_tables(parser)
    add("--label-threshold", type=float, help="the lowest grade that counts as a paraphrase")
    add("--max-length-ratio", type=float, help="leave out pairs whose lengths differ by more")
    add("--same-numbers", action="store_true", help="leave out pairs whose numbers differ")


def reading(arguments: argparse.Namespace) -> Reading:
    return Reading(**_given(arguments, _NAMES))


def examples(
    arguments: argparse.Namespace,
    skipped: Counter[str] | None = None,
    strict: bool = False,
    other_columns: bool = False,
) -> Iterator[Example]:
    from pg_jax.data import readers  # It brings in NumPy, which --help should not wait for.

    filters = Filters(**_given(arguments, _FILTERS))
    if need := ratio(filters.max_length_ratio):
        raise UserError(f"--max-length-ratio must be {need}.")
    how = Reading(**_given(arguments, _NAMES), other_columns=other_columns)
    found = readers.read(",".join(arguments.files), how, "any", skipped, strict)
    return filters.passing(found, skipped)


def as_overrides(arguments: argparse.Namespace) -> dict[str, str]:
    given = _given(arguments, (*_NAMES, *_FILTERS)) | {"train": ",".join(arguments.files)}
    return {f"data.{name}": str(value) for name, value in given.items()}


def take_defaults(arguments: argparse.Namespace, data: Config) -> None:
    """Files are then read as that config would read them."""
    vars(arguments).update({name: data[name] for name in _NAMES})


def _given(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None))}
