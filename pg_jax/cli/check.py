"""Check whether any system's outputs keep their inputs' meaning."""

import argparse
import itertools
import logging
import sys
from collections import Counter

from pg_jax import ready
from pg_jax.cli import job_flags, reading_flags
from pg_jax.errors import UserError

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="FILE", help="the inputs, one a line")
    add("--hypothesis", required=True, metavar="FILE", help="their outputs, one a line")
    add("--n", type=int, default=1, help="lines of --hypothesis for each input (default: 1)")
    add("--format", choices=["text", "jsonl"], default="text")
    add("--lang", default="en", help="of both files (default: en)")
    add(
        "--judge",
        default=ready.JUDGE,
        metavar="NAME",
        help=f"a run, an export or an entailment model; empty for none (default: {ready.JUDGE})",
    )
    job_flags.add_for_checks(parser, "the judge's own threshold")
    job_flags.add_precision(parser)
    reading_flags.add_for_text(parser)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.data import files
    from pg_jax.data.formats.records import json_line
    from pg_jax.judge.checking import check
    from pg_jax.paraphrasing.documents import line_pairs

    if arguments.n < 1:
        raise UserError(f"--n is {arguments.n}, but must be 1 or more.")
    source, outputs = map(job_flags.input_file, (arguments.source, arguments.hypothesis))
    for path in (source, outputs):
        if files.suffix(str(path)) in (".jsonl", ".ndjson", ".json"):
            raise UserError(f"{path} is JSON, but `check` reads plain text. Give one text a line.")
    one, two = itertools.tee(
        line_pairs.read(source, outputs, arguments.n, arguments.encoding or "")
    )
    results = check(
        (text for text, _ in one),
        (output for _, output in two),
        lang=arguments.lang,
        judge=arguments.judge,
        precision=arguments.precision,
        **job_flags.for_checks(arguments),
    )
    reasons = Counter[str | None]()
    for result in results:
        reasons[result.reason] += 1
        chance = result.confidence and round(result.confidence, 4)
        if arguments.format == "jsonl":
            line = json_line(result._asdict() | {"confidence": chance})
        else:
            shown = "" if chance is None else f"{chance:.4f}"
            line = f"{'passed' if result.passed else 'failed'}\t{shown}\t{result.reason or ''}\n"
        sys.stdout.buffer.write(line.encode())
        sys.stdout.buffer.flush()
    failed = ", ".join(f"{why} {count:,}" for why, count in reasons.most_common() if why)
    log.info(
        f"{reasons[None]:,} of {reasons.total():,} passed{f'; failed: {failed}' * bool(failed)}."
    )
