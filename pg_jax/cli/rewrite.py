"""Paraphrase the prose of a Markdown, text or JSON message file."""

import argparse
import sys

from pg_jax.cli import job_flags, reading_flags
from pg_jax.errors import UserError

_NOT_FOR_DOCUMENTS = {
    "raw": "only checked paraphrases go into a document",
    "to": "headings, tables and the text of links would stay untranslated",
    "shard": "a document is one job",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    add("--format", choices=["markdown", "text", "json"], help="(default: by the file's name)")
    add("--diff", action="store_true", help="print the changes, and not the document")
    reading_flags.add_for_text(parser)
    job_flags.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.paraphrasing.documents.rewrite import Document, rewrite

    for flag, reason in _NOT_FOR_DOCUMENTS.items():
        if getattr(arguments, flag):
            raise UserError(f"rewrite does not take --{flag}: {reason}.")
    path = job_flags.rereadable_file(arguments.file)
    document = Document(path, arguments.format, arguments.encoding or "")
    counts, diff = rewrite(job_flags.job(arguments), document, arguments.diff)
    sys.stdout.buffer.write(diff.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
    job_flags.log_counts(counts, first=("sentences found", "sentences rewritten"))
