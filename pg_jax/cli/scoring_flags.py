"""The flags that `score`, `evaluate`, `sweep` and `ratings` share."""

import argparse
from typing import TYPE_CHECKING

from pg_jax.cli import job_flags, reading_flags
from pg_jax.ready import JUDGE

if TYPE_CHECKING:
    from pg_jax.evaluation.models import Trial
    from pg_jax.evaluation.scoring import Settings

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=["table", "markdown", "json"], default="table")


def add_for_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="FILE", help="the inputs, one a line")
    add(
        "--hypothesis",
        action="append",
        required=True,
        metavar="FILES",
        help="once for each system: text, generate's .jsonl, or a file for each sample",
    )
    add("--n", type=int, default=1, help="lines for each input in a text hypothesis (default: 1)")
    reading_flags.add_for_text(parser)


def add_for_measures(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--lowercase", action="store_true", help="for BLEU and chrF; the others always are")
    add("--wordnet", metavar="FOLDER", help="for METEOR (default: NLTK's or the system's)")
    add("--vectors", metavar="FILE", help="GloVe or .vec text, for Vector Extrema")
    add("--fluency", metavar="FILE", help="an ARPA model, or text to estimate one from")
    add("--encoder", nargs="?", const=ENCODER, metavar="NAME", help=f"for meaning ({ENCODER})")
    add("--judge", nargs="?", const=JUDGE, metavar="NAME", help=f"for confidence ({JUDGE})")


def add_for_models(parser: argparse.ArgumentParser, n: int) -> None:
    add = parser.add_argument
    add("--model", action="append", required=True, metavar="DIR", help="once for each model")
    add(
        "--data", action="append", dest="files", required=True, metavar="FILE", help="pairs or text"
    )
    add("--references", type=int, help="join pairs by input or image, with up to this many")
    add("--limit", type=int, help="take this many inputs, at random")
    add("--keep-seen", action="store_true", help="score inputs that a model was trained on too")
    add("--lang", help="of the inputs (default: en, or the model's only one)")
    add("--n", type=int, default=n, help=f"samples for each input (default: {n})")
    add("--checked", action="store_true", help="checked and ranked outputs, not raw samples")
    job_flags.add_for_decoding(parser)
    reading_flags.add_for_pairs(parser)
    add_for_measures(parser)


def settings(arguments: argparse.Namespace, language: str) -> "Settings":
    from pg_jax.evaluation.scoring import Settings

    names = "lowercase", "wordnet", "vectors", "fluency", "encoder", "judge"
    return Settings(language, **{name: getattr(arguments, name) for name in names})


def trial(arguments: argparse.Namespace) -> "Trial":
    from pg_jax.evaluation import datasets, models, systems
    from pg_jax.saved.model import open_model
    from pg_jax.text import languages

    systems.require_distinct(arguments.model, "--model")
    known = open_model(arguments.model[0]).tokenizer.languages
    default = known[0] if len(known) == 1 else "en"
    language = languages.required(arguments.lang or default, "--lang")
    arguments.default_language = arguments.default_language or language
    examples = reading_flags.examples(arguments, strict=True)
    cases = datasets.cases(examples, language, arguments.references, arguments.limit)
    loading = {"precision": arguments.precision, "split_weights": arguments.split_weights}
    names = "n", "seed", "difference", "via", "top_k", "top_p", "batch_size"
    options = {name: getattr(arguments, name) for name in names}
    options |= {"lang": language, "raw": not arguments.checked}
    scoring = settings(arguments, language)
    return models.Trial(arguments.model, cases, scoring, loading, options, arguments.keep_seen)
