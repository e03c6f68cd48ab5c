"""Gathers the labelled pairs, trains a judge on them in two stages, and exports the adapter."""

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
# The second stage repeats some pairs of the first, so that the judge does not forget their kinds.
_WRITTEN_AGAIN, _OUTPUTS_AGAIN = 1300, 1200
_SECOND_STAGE = {
    "data.train": "twins.tsv",
    "train.init_from": "run",
    "train.steps": 310,
    "train.eval_every": 310,
    "train.keep_best": "none",
    "optimizer.learning_rate": 3e-4,
    "optimizer.warmup_steps": 15,
}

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


def some(rows: list[Row], count: int) -> list[Row]:
    return sorted(rows, key=lambda row: digest(row[0] + row[1]))[:count]


def rebuild(folder: Path, paws_spec: str) -> None:
    study = Study(folder, folder)
    folder.mkdir(parents=True, exist_ok=True)
    held_out = written(HERE / "test.tsv", HERE / "more_validation.tsv")
    unseen = {fold(text) for row in held_out for text in row[:2]}
    rewrites, labelled = list(written(*sorted(HERE.glob("written/*.tsv")))), list(outputs())
    again = some(rewrites, _WRITTEN_AGAIN) + some(labelled, _OUTPUTS_AGAIN)
    parts = {
        "train.tsv": [*rewrites, *labelled, *paws(paws_spec)],
        "twins.tsv": [*written(HERE / "twins.tsv"), *again],
        "validation.tsv": list(written(HERE / "validation.tsv")),
    }
    for name, rows in parts.items():
        kept = (r for r in rows if name == "validation.tsv" or unseen.isdisjoint(map(fold, r[:2])))
        table = itertools.chain([("source", "target", "language", "label")], kept)
        study.write(name, "".join(write_row(row, "\t") for row in table).rstrip())
    validation = {"data.validation": "validation.tsv"}
    study.train("run", "judge:ready", {"data.train": "train.tsv"} | validation)
    study.train("twins", "judge:adapt", _SECOND_STAGE | validation)
    if not (folder / "judge").exists():
        study.pg_jax("export", "--model=twins", "--output=judge", "--dtype=bfloat16")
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
