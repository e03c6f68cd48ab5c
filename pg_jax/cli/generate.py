"""Paraphrase or translate text with a trained model."""

import argparse
import contextlib
import json
import logging
import os
import sys
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from etils import epath

from pg_jax.errors import UserError

if TYPE_CHECKING:
    from pg_jax.paraphrasing.paraphraser import Result

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("texts", nargs="*", metavar="TEXT")
    add("--model", required=True, help="a work directory")
    add("--input", help="a file with one text a line, or - for standard input")
    add("--output", help="a file to write in place of standard output")
    add("--format", choices=["text", "jsonl"], default="text")
    add("--lang", help="the input's language (default: en, or the model's only one)")
    add("--to", help="translate into this language")
    add("--via", help="go through this language, for a round trip")
    add("--n", type=int, default=3, help="outputs for each input (default: 3)")
    add("--seed", type=int, default=0)
    add("--raw", action="store_true", help="the model's own samples, unchecked and unranked")
    add("--temperature", type=float, help="0 is greedy (default: the model's)")
    add("--top-k", type=int, help="0 is off (default: the model's)")
    add("--top-p", type=float, help="1 is off (default: the model's)")
    add("--beams", type=int, default=0, help="beam search in place of sampling")


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.paraphrasing.paraphraser import Paraphraser

    names = ("n", "lang", "seed", "to", "via", "raw", "temperature", "top_k", "top_p", "beams")
    options = {name: getattr(arguments, name) for name in names}
    texts = _texts(arguments)
    results = Paraphraser.load(arguments.model).generate(texts, **options)
    with _open_output(arguments.output) as output:
        for number, result in enumerate(results, 1):
            if arguments.format == "jsonl":
                print(_as_json(result), file=output)
                continue
            if number > 1 and arguments.n > 1:
                print(file=output)
            print("\n".join(paraphrase.text for paraphrase in result.paraphrases), file=output)
            if result.note:
                log.warning(
                    f"Input {number}: {len(result.paraphrases)} of {arguments.n}; {result.note}."
                )


def _texts(arguments: argparse.Namespace) -> Iterable[str]:
    from pg_jax.data import files

    if bool(arguments.texts) == bool(arguments.input):
        raise UserError("Give either TEXT arguments or --input=FILE (- for standard input).")
    if arguments.texts:
        try:
            return [os.fsencode(text).decode() for text in arguments.texts]
        except UnicodeError:
            raise UserError(
                "A TEXT argument is not UTF-8. Check the terminal's encoding."
            ) from None
    if arguments.input == "-":
        return (line for _, line in files.decode_lines(sys.stdin.buffer, "standard input"))
    path = epath.Path(arguments.input)
    if not path.exists() or path.is_dir():
        raise UserError(f"--input: there is no file {path}.")
    if arguments.output and epath.Path(arguments.output).resolve() == path.resolve():
        raise UserError("--output would overwrite --input. Choose another file.")
    return (line for _, line in files.read_lines(path))


def _open_output(path: str | None) -> contextlib.AbstractContextManager[IO[str]]:
    try:
        return epath.Path(path).open("w") if path else contextlib.nullcontext(sys.stdout)
    except OSError as error:
        raise UserError(f"--output: {path} cannot be written: {error.strerror}.") from error


def _as_json(result: "Result") -> str:
    paraphrases = [{"text": text, "score": round(score, 4)} for text, score in result.paraphrases]
    record = {"text": result.text, "paraphrases": paraphrases, "note": result.note}
    return json.dumps(record, ensure_ascii=False)
