"""Reads labelled outputs: a line is a source, an output, its label and perhaps a correction."""

from pathlib import Path
from typing import NamedTuple

from etils import epath

from pg_jax.data import files
from pg_jax.data.examples import digest
from pg_jax.errors import UserError
from pg_jax.text.folding import fold

LABELS = ("good", "trivial", "bad")


class Labelled(NamedTuple):
    source: str
    output: str
    label: str
    correction: str = ""

    @property
    def right(self) -> bool:
        return self.label != "bad"

    @property
    def is_held_out(self) -> bool:
        """The judge never trains on a fifth of the inputs, so that confidences can be fitted."""
        return digest(fold(self.source)) % 5 == 0


def read(path: Path) -> list[Labelled]:
    found = epath.Path(path)
    rows = []
    for number, line in enumerate(files.lines(found, files.encoding_of(found)), 1):
        cells = [cell.strip() for cell in line.split("\t")]
        if not line.strip() or (number == 1 and "label" in map(str.lower, cells)):
            continue
        if len(cells) not in (3, 4) or cells[2].lower() not in LABELS:
            raise UserError(f"{path}:{number}: give a source, an output and good, trivial or bad.")
        rows.append(Labelled(cells[0], cells[1], cells[2].lower(), *cells[3:]))
    return rows
