"""The flags that `generate`, `augment` and `rewrite` share."""

import argparse
import gc
import logging
from collections import Counter
from typing import TYPE_CHECKING, Any

from etils import epath

from pg_jax import ready, storage
from pg_jax.data import files
from pg_jax.errors import UserError

if TYPE_CHECKING:
    from pg_jax.paraphrasing.documents.job import Job

_OPTIONS = "n lang seed difference to via raw temperature top_k top_p beams batch_size"

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        help=f"a work directory, DIR/best, or an exported model (default: {ready.ENGLISH}, "
        f"or {ready.MULTILINGUAL} if --lang, --to or --via names another language)",
    )
    add("--output", help="a file to write in place of standard output")
    add("--resume", action="store_true", help="go on from where a job into --output stopped")
    add_overwrite(parser)
    add("--shard", metavar="I/N", help="do part I of N, counted from 0")
    add("--lang", help="the input's language (default: en, or the model's only one)")
    add("--to", help="translate into this language")
    add("--n", type=int, default=3, help="outputs for each input (default: 3)")
    add_for_checks(parser, "the model's own threshold")
    add("--raw", action="store_true", help="the model's own samples, unchecked and unranked")
    add_temperature_and_beams(parser)
    add_for_decoding(parser)


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace what --output holds")


def add_for_checks(parser: argparse.ArgumentParser, least: str) -> None:
    add = parser.add_argument
    add("--keep", action="append", metavar="TERMS", help="comma-separated, to keep exactly")
    add("--skip-checks", action="append", metavar="NAMES", help="comma-separated, to turn off")
    add("--min-confidence", type=float, help=f"of an output, 0 to 1 (default: {least})")


def for_checks(arguments: argparse.Namespace) -> dict[str, Any]:
    """The last two are None unless given, as they are for a job that began before they existed."""
    from pg_jax.judge.checks import skipped

    return {
        "keep": ",".join(arguments.keep or []),
        "skip_checks": ",".join(skipped(",".join(arguments.skip_checks or []))) or None,
        "min_confidence": arguments.min_confidence,
    }


def add_temperature_and_beams(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--temperature", type=float, help="0 is greedy (default: the model's)")
    add("--beams", type=int, help="beam search in place of sampling (default: the model's)")


def add_for_decoding(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--via", help="go through this language, for a round trip")
    add("--seed", type=int, default=0)
    add("--difference", type=float, help="from the input, 0 to 1 (default: the model's)")
    add("--top-k", type=int, help="0 is off (default: the model's)")
    add("--top-p", type=float, help="1 is off (default: the model's)")
    add("--batch-size", type=int, help="rows at once on each device (default: what suits it)")
    add("--split-weights", action="store_true", help="for a model too large for one device")
    add_precision(parser)


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=["auto", "float32", "bfloat16", "int8"],
        default="auto",
        help="of the weights and the cache (default: the fastest here)",
    )


def job(arguments: argparse.Namespace) -> "Job":
    from pg_jax.paraphrasing.documents.job import Job

    if (arguments.output or "").endswith(".gz"):
        raise UserError("--output is not compressed. Leave out .gz, or pipe the output to gzip.")
    gc.freeze()  # Tracing sets off collections, which would walk all that was imported.
    options = {name: getattr(arguments, name) for name in _OPTIONS.split()} | for_checks(arguments)
    output = arguments.output, arguments.resume, arguments.shard
    model = arguments.model
    if model is None:
        model = ready.default(arguments.lang, arguments.to, arguments.via)
    loading = arguments.precision, arguments.split_weights
    return Job(model, options, *output, *loading, arguments.overwrite)


def input_file(name: str) -> epath.Path:
    path = storage.path(name)
    if not path.exists() or path.is_dir():
        raise UserError(f"There is no file {path}.")
    return path


def rereadable_file(name: str) -> epath.Path:
    if not files.is_rereadable(path := input_file(name)):
        raise UserError(f"{path} is read twice, so it must be a file, not a pipe.")
    return path


def log_counts(counts: Counter[str], first: tuple[str, ...]) -> None:
    for name in (*first, *sorted(counts.keys() - first)):
        log.info(f"{counts[name]:>11,} {name}")
