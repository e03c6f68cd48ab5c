"""Streams a file of inputs beside a file of outputs, line by line."""

import itertools
from collections.abc import Iterator

from etils import epath

from pg_jax.data import files
from pg_jax.errors import UserError


def read(
    source: epath.Path, outputs: epath.Path, n: int, encoding: str
) -> Iterator[tuple[str, str]]:
    """Each of an input's `n` outputs, after that input. Files, unlike pipes, are tried first."""
    encodings = [files.encoding_of(path, encoding) for path in (source, outputs)]

    def pairs() -> Iterator[tuple[str, str]]:
        inputs, given = map(_lines, (source, outputs), encodings)
        repeated = (text for text in inputs for _ in range(n))
        blanks = 0  # They count only if more follows.
        for index, (text, output) in enumerate(itertools.zip_longest(repeated, given)):
            if not text and not output:
                blanks += 1
                continue
            if text is None or output is None:
                longer, line = (outputs, index + 1) if text is None else (source, index // n + 1)
                raise UserError(
                    f"{longer}:{line}: {source if text is None else outputs} ends before this "
                    f"line. Each input needs --n={n} of the other file's lines."
                )
            yield from [("", "")] * blanks
            yield text, output
            blanks = 0

    if files.is_rereadable(source) and files.is_rereadable(outputs) and not sum(1 for _ in pairs()):
        raise UserError(f"{source}:1: the file is empty.")
    return pairs()


def _lines(path: epath.Path, encoding: str) -> Iterator[str]:
    return map(str.strip, files.undamaged_lines(path, encoding))
