"""Checked generation against the first release: with its weights and judge, and with ours."""

import contextlib
import csv
import dataclasses
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etils import epath

from pg_jax import config, ready
from pg_jax.saved.model import export, open_model
from speed import release
from speed.race import ROOT, Row, compare, peer, race

_LONE_SENTENCES = 10
_PEER = f"pg-jax {release.COMMIT}"


def measure(workdir: Path, inputs: Path | None, fallback: list[str]) -> Iterator[Row]:
    """One round each, as the release takes minutes. `inputs` is a TSV with a `text` column."""
    release.train_quick_start(workdir)
    texts = _texts(inputs) if inputs else fallback
    with tempfile.TemporaryDirectory() as folder:
        saved, exported = open_model(workdir), epath.Path(folder, "model")
        decode = config.load("lm:quickstart").decode.to_dict()
        todays = config.Config(saved.config.to_dict() | {"decode": decode})
        export(dataclasses.replace(saved, config=todays), exported, include_judge=True)
        models = str(exported), str(workdir)

        row, ours, theirs = _race("checked generation, n=3", models, texts, False, 3, 64)
        counts = [[len(each) for each in side["outputs"]] for side in (ours, theirs)]
        yield row | {
            "answered": [sum(count > 0 for count in side) for side in counts],
            "with_all_three": [side.count(3) for side in counts],
            "outputs": list(zip(texts, ours["outputs"], theirs["outputs"], strict=True)),
        }
        ratio = theirs["peak_mib"] / ours["peak_mib"]
        memory = {"ours": ours["peak_mib"], "theirs": theirs["peak_mib"], "unit": "MiB"}
        yield (
            row
            | memory
            | {"work": "its peak memory", "ratio": ratio, "spread": [ratio] * 2, "target": 2}
        )

        few = texts[len(texts) // _LONE_SENTENCES // 2 :: max(len(texts) // _LONE_SENTENCES, 1)]
        yield _race("one checked sentence, n=1", models, few, True, 1, 4)[0]


def measure_ready(workdir: Path, inputs: Path | None, fallback: list[str]) -> Iterator[Row]:
    """What a new user gets from each, under the default flags."""
    release.train_quick_start(workdir)
    texts, models = _texts(inputs) if inputs else fallback, (ready.ENGLISH, str(workdir))
    row, ours, theirs = _race(f"{ready.ENGLISH}, n=3", models, texts, False, 3, 64)
    outputs = list(zip(texts, ours["outputs"], theirs["outputs"], strict=True))
    yield row | {"target": 2, "peak_mib": ours["peak_mib"], "outputs": outputs}


def _texts(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as file:
        rows = csv.DictReader(file, dialect="excel-tab", quoting=csv.QUOTE_NONE)
        return [row["text"] for row in rows]


def _race(
    work: str, models: tuple[str, str], texts: list[str], alone: bool, n: int, their_batch: int
) -> tuple[Row, Any, Any]:
    """We take the default batch size, and the release the one that suits it best."""
    our_model, their_model = models
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        files = {name: Path(folder, name) for name in ("ours", "theirs")}
        given = {"texts": texts, "alone": alone, "n": n}
        rivals = {
            "ours": peer(
                "paraphraser.py",
                sys.executable,
                str(ROOT),
                model=our_model,
                outputs=str(files["ours"]),
                **given,
            ),
            "theirs": release.as_peer(
                "paraphraser.py",
                model=their_model,
                outputs=str(files["theirs"]),
                batch_size=their_batch,
                **given,
            ),
        }
        rates = race({name: running.enter_context(rival) for name, rival in rivals.items()}, 1)
        row = compare(work, _PEER, rates["ours"], rates["theirs"], "sentences", 4)
        return row, json.loads(files["ours"].read_text()), json.loads(files["theirs"].read_text())
