"""Gathers the labelled pairs, trains `judge:ready` on them, and exports the adapter."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from pg_jax.data import readers
from pg_jax.data.examples import digest
from pg_jax.data.formats.tables import write_row
from pg_jax.errors import UserError
from pg_jax.text.folding import fold
from studies import labels
from studies.ready_english.public_pairs import rejoined
from studies.study import Study

HERE = Path(__file__).parent
_PAWS_PAIRS = 2000  # Its pairs are long and all alike, so more would only cost time.

Row = tuple[str, str, str, str]  # A source, a target, their language and a label.


def written(*files: Path) -> Iterator[Row]:
    for file in files:
        for line in file.read_text("utf-8").splitlines()[1:]:
            source, target, language, label, *_ = line.split("\t")
            yield source, target, language, label


def outputs() -> Iterator[Row]:
    """Of our generators. Those of the ready models lose the inputs that are held out."""
    earlier = HERE.parent / "labelled_outputs.tsv", HERE.parent / "ready_english/mistakes.tsv"
    found = [("en", row) for file in earlier for row in labels.read(file)]
    for file in sorted(HERE.parent.glob("ready_*/labelled/*.tsv")):
        found += [(file.stem, row) for row in labels.read(file) if not row.is_held_out]
    for language, row in found:
        yield row.source, row.output, language, "right" if row.right else "wrong"
        if row.correction:
            yield row.source, row.correction, language, "right"


def paws(spec: str) -> Iterator[Row]:
    examples = sorted(readers.read(spec), key=lambda e: digest(e.source + e.target))
    for example in examples[:_PAWS_PAIRS]:
        yield rejoined(example.source), rejoined(example.target), "en", example.label


def rebuild(folder: Path, paws_spec: str) -> None:
    study = Study(folder, folder)
    folder.mkdir(parents=True, exist_ok=True)
    tested = {fold(text) for row in written(*HERE.glob("test*.tsv")) for text in row[:2]}
    found = [*written(*sorted(HERE.glob("written/*.tsv"))), *outputs(), *paws(paws_spec)]
    parts = {
        "train.tsv": [row for row in found if tested.isdisjoint(map(fold, row[:2]))],
        "validation.tsv": list(written(HERE / "validation.tsv")),
    }
    for name, rows in parts.items():
        table = itertools.chain([("source", "target", "language", "label")], rows)
        study.write(name, "".join(write_row(row, "\t") for row in table).rstrip())
    data = {"data.train": "train.tsv", "data.validation": "validation.tsv"}
    study.train("run", "judge:ready", data)
    if not (folder / "judge").exists():
        study.pg_jax("export", "--model=run", "--output=judge", "--dtype=bfloat16")
    print(folder / "judge")


def main() -> None:
    parser = argparse.ArgumentParser("python -m studies.ready_judge", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the run, and for the model in judge/")
    parser.add_argument("--paws", required=True, help="PAWS-Wiki's labelled validation pairs")
    flags = parser.parse_args()
    try:
        rebuild(flags.folder.resolve(), flags.paws)
    except (UserError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
