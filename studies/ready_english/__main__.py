"""Trains `lm:english`, tunes it on its labelled mistakes, and exports the adapter."""

import argparse
import logging
from pathlib import Path

from etils import epath

from pg_jax.data.formats.tables import write_row
from pg_jax.errors import UserError
from pg_jax.saved.model import export, is_exported, open_model
from studies import labels
from studies.ready_english import mistakes, public_pairs
from studies.study import Study

MISTAKES = Path(__file__).with_name("mistakes.tsv")
_PUBLIC = "public.en.tsv"


def rebuild(flags: argparse.Namespace) -> None:
    study = Study(flags.folder.resolve(), flags.folder.resolve())
    study.folder.mkdir(parents=True, exist_ok=True)
    lines = (line for file in flags.exclude for line in file.read_text("utf-8").splitlines())
    excluded = [cell for line in lines for cell in line.split("\t")]
    pairs = public_pairs.chosen(flags.tatoeba, 300, excluded)
    pairs += public_pairs.chosen(flags.paws, 150, excluded)
    rows = (write_row(row, "\t") for row in [("source", "target"), *pairs])
    study.write(_PUBLIC, "".join(rows).rstrip())
    study.train("pairs", "lm:english", {"data.train": f"sample:english,{_PUBLIC}"})
    if not is_exported(output := epath.Path(study.folder / "english")):
        model = open_model(study.folder / "pairs")
        found = mistakes.choices(labels.read(MISTAKES), model, model.config.decode.difference)
        export(mistakes.tuned(model, found), output, include_judge=False)
    print(output)


def main() -> None:
    parser = argparse.ArgumentParser("python -m studies.ready_english", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="for the run, and for the model in english/")
    add("--tatoeba", required=True, help="the Tatoeba Challenge's English-English pairs")
    add("--paws", required=True, help="PAWS-Wiki's labelled validation pairs")
    add("--exclude", type=Path, action="append", default=[], help="a file of test sentences")
    mistakes.log.addHandler(logging.StreamHandler())
    mistakes.log.setLevel(logging.INFO)
    try:
        rebuild(parser.parse_args())
    except (UserError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
