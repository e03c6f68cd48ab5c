"""Examples from Moses files: one for each language, aligned line by line."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from etils import epath

from pg_jax.data import files
from pg_jax.data.examples import Example
from pg_jax.data.formats import UNSTATED, Found, Reading, Skip, columns
from pg_jax.errors import UserError
from pg_jax.text import languages

_SIDES = {"src": 0, "source": 0, "tgt": 1, "trg": 1, "target": 1}
_OTHER_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".tmx")


class _Name(NamedTuple):
    corpus: str
    side: str  # A language, or a word such as src.


def grouped(paths: Sequence[epath.Path]) -> list[list[epath.Path]]:
    """Puts together the files whose names differ only in a last language, or in src and tgt."""
    groups = defaultdict(list)
    for path in paths:
        corpus, side = _split_name(path)
        one_side = side in _SIDES or len(languages.in_name(f".{side}")) == 1
        alone = not corpus or not one_side or files.suffix(path.name) in _OTHER_FORMATS
        groups[path if alone else (path.parent, corpus, side in _SIDES)].append(path)
    return [
        sorted(g, key=lambda path: _SIDES.get(_split_name(path).side, 0)) for g in groups.values()
    ]


def read(paths: Sequence[epath.Path], reading: Reading, skip: Skip) -> Found:
    encodings = [files.encoding_of(path, reading.encoding) for path in paths]
    counts = list(map(_count_lines, paths, encodings))
    if len({filled for filled, _ in counts}) > 1 and len({lines for _, lines in counts}) > 1:
        sizes = " and ".join(
            f"{path} has {n:,}" for path, (_, n) in zip(paths, counts, strict=True)
        )
        raise UserError(f"Aligned files need the same number of lines, but {sizes}.")
    codes = [languages.common(_split_name(path).side) or "" for path in paths]
    if not all(codes):
        codes = [UNSTATED[0], *[UNSTATED[1]] * (len(paths) - 1)]
    for number, lines in enumerate(zip(*map(files.lines, paths, encodings), strict=False), 1):
        if len(lines) == 2 and lines[0].strip() and lines[1].strip():  # Nearly always; for speed.
            yield number, Example(lines[0], lines[1], codes[0], codes[1])
        elif any(map(str.strip, lines)):
            yield from columns.translations(number, list(map(columns.Side, lines, codes)), skip)


def corpus_name(path: epath.Path) -> str:
    return _split_name(path).corpus


def _split_name(path: epath.Path) -> _Name:
    corpus, _, side = languages.stem(path.name).rpartition(".")
    return _Name(corpus, side)


def _count_lines(path: epath.Path, encoding: str) -> tuple[int, int]:
    """Counts the lines up to the last one that is not blank, and in all."""
    filled = number = 0
    for number, line in enumerate(files.lines(path, encoding), 1):
        filled = filled if line.isspace() else number
    return filled, number
