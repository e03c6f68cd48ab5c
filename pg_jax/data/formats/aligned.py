"""Examples from Moses files: one for each language, aligned line by line."""

from collections import defaultdict
from collections.abc import Sequence

from etils import epath

from pg_jax.data import files
from pg_jax.data.examples import Example
from pg_jax.data.formats import UNSTATED, Found, Reading, Skip, columns
from pg_jax.errors import UserError
from pg_jax.text import languages

_SIDES = {"src": 0, "source": 0, "tgt": 1, "trg": 1, "target": 1}
_OTHER_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".tmx")


def grouped(paths: Sequence[epath.Path]) -> list[list[epath.Path]]:
    """Puts together the files whose names differ only in a last language, or in src and tgt."""
    groups = defaultdict(list)
    for path in paths:
        corpus, side = corpus_name(path), _side(path)
        one_side = side in _SIDES or len(languages.in_name(f".{side}")) == 1
        alone = not corpus or not one_side or files.suffix(path.name) in _OTHER_FORMATS
        groups[path if alone else (path.parent, corpus, side in _SIDES)].append(path)
    return [sorted(g, key=lambda path: _SIDES.get(_side(path), 0)) for g in groups.values()]


def read(paths: Sequence[epath.Path], reading: Reading, skip: Skip) -> Found:
    encodings = [files.encoding_of(path, reading.encoding) for path in paths]
    counts = list(map(_count_lines, paths, encodings))
    if len({filled for filled, _ in counts}) > 1 and len({lines for _, lines in counts}) > 1:
        sizes = " and ".join(
            f"{path} has {n:,}" for path, (_, n) in zip(paths, counts, strict=True)
        )
        raise UserError(f"Aligned files need the same number of lines, but {sizes}.")
    codes = [languages.common(_side(path)) or "" for path in paths]
    if not all(codes):
        codes = [UNSTATED[0], *[UNSTATED[1]] * (len(paths) - 1)]
    for number, lines in enumerate(zip(*map(files.lines, paths, encodings), strict=False), 1):
        if len(lines) == 2 and lines[0].strip() and lines[1].strip():  # Nearly always; for speed.
            yield number, Example(lines[0], lines[1], codes[0], codes[1])
        elif any(map(str.strip, lines)):
            yield from columns.translations(number, list(map(columns.Side, lines, codes)), skip)


def corpus_name(path: epath.Path) -> str:
    return languages.stem(path.name).rpartition(".")[0]


def _side(path: epath.Path) -> str:
    """Returns the last part of the name: a language, or a word such as src."""
    return languages.stem(path.name).rpartition(".")[2]


def _count_lines(path: epath.Path, encoding: str) -> tuple[int, int]:
    """Counts the lines up to the last one that is not blank, and in all."""
    filled = number = 0
    for number, line in enumerate(files.lines(path, encoding), 1):
        filled = filled if line.isspace() else number
    return filled, number
