"""Make same-language pairs from translations."""

import argparse
import itertools
import logging
from collections import Counter
from collections.abc import Iterator

from etils import epath

from pg_jax import storage
from pg_jax.cli import job_flags, reading_flags
from pg_jax.config import split_list
from pg_jax.config.keys import integer, number
from pg_jax.errors import UserError
from pg_jax.saved import outputs

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    reading_flags.add_for_examples(parser)
    add = parser.add_argument
    add("--output", required=True, help="a new .tsv file")
    job_flags.add_overwrite(parser)
    add("--languages", default="", help="comma-separated, of the pairs to make (default: all)")
    add("--min-pivots", type=int, default=1, help="languages that must tie a pair (default: 1)")
    add("--model", help="a model that translates, to add round trips")
    add("--batch-size", type=int, default=64, help="rows at once, for --model (default: 64)")
    add("--swap-phrases", action="store_true", help="repeat the pairs' swaps in other sentences")
    add("--min-agreement", type=float, help="of the multilingual judge, 0 to 1 (default: no judge)")


def run(arguments: argparse.Namespace) -> None:
    _require_sound(arguments)
    path, inputs = storage.path(arguments.output), arguments.files
    with outputs.drafted(path.parent, [path.name], arguments.overwrite, inputs=inputs) as draft:
        counts = _mine(arguments, draft / path.name)
    for language, count in sorted(counts.items()):
        print(f"{count:>13,} {language}")


def _mine(arguments: argparse.Namespace, path: epath.Path) -> Counter[str]:
    from pg_jax.data import readers
    from pg_jax.judge.classifiers import MULTILINGUAL
    from pg_jax.judge.judge import Judge
    from pg_jax.nn import quantization
    from pg_jax.paraphrasing.mining import candidates, selection, substitutions
    from pg_jax.paraphrasing.mining.round_trips import RoundTrips
    from pg_jax.text import languages

    wanted = [languages.required(name, "--languages") for name in split_list(arguments.languages)]
    examples, left_out = reading_flags.examples(arguments, strict=True), Counter[str]()
    links = candidates.sharing_a_translation(candidates.translations(examples, wanted))
    if arguments.model:
        again = candidates.translations(reading_flags.examples(arguments), wanted)
        links = itertools.chain(links, RoundTrips(arguments.model, arguments.batch_size).of(again))
    kept = selection.by_words(candidates.distinct(links), arguments.min_pivots, left_out)
    if arguments.swap_phrases:

        def translations() -> Iterator[candidates.Link]:
            with readers.without_warnings():
                yield from candidates.translations(reading_flags.examples(arguments), wanted)

        kept = substitutions.with_swaps(
            kept, translations(), lambda new: selection.by_words(new, 0, left_out)
        )
    if arguments.min_agreement:
        judge = Judge(MULTILINGUAL, quantization.choose_precision("auto", quantization.LARGE))
        kept = selection.by_judge(kept, judge, arguments.min_agreement, left_out)
    counts = selection.write(kept, path)
    if reasons := [f"{reason} {count:,}" for reason, count in (+left_out).most_common()]:
        log.info(f"Left out: {', '.join(reasons)}.")
    if not counts:
        raise UserError(
            "No pair was found. It takes a sentence with two translations in one language, or "
            "--model for round trips."
        )
    return counts


def _require_sound(arguments: argparse.Namespace) -> None:
    if not arguments.output.endswith(".tsv"):
        raise UserError("--output must end in .tsv.")
    if need := integer(1)(arguments.min_pivots):
        raise UserError(f"--min-pivots must be {need}.")
    if need := integer(1, 8192)(arguments.batch_size):
        raise UserError(f"--batch-size must be {need}.")
    if need := number(0, 1)(arguments.min_agreement or 0):
        raise UserError(f"--min-agreement must be {need}.")
