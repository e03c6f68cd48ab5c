"""`pg-jax evaluate` and `sweep`, and the best weights, on lm:tiny."""

import csv
import json

import numpy as np
import pytest
import sacrebleu
from etils import epath

from pg_jax import Paraphraser
from pg_jax.data import readers, toy
from pg_jax.method import State
from pg_jax.saved import checkpoints
from pg_jax.training import best
from tests.cli.test_score import lines
from tests.helpers import read_events


@pytest.fixture
def held_out(tiny_run):
    examples = readers.read(str(tiny_run / "data/validation.tsv"))
    return sorted({e.source for e in examples if e.source_lang == "en"})[:12]


def test_models_are_scored_side_by_side_on_their_own_samples(pg_jax, tiny_run, held_out, tmp_path):
    model = Paraphraser.load(str(tiny_run))
    references = [drawn[0] for drawn in model.paraphrase(held_out, n=1)]
    (data := tmp_path / "test.csv").write_text(
        lines(["source,target", *map('"{}","{}"'.format, held_out, references)])
    )
    flags = f"--model={tiny_run}", f"--model={tiny_run}/best", "--n=2", "--batch-size=16"
    flags += ("--keep-seen",)  # The references are the model's own, and it may have read them.
    report = json.loads(pg_jax("evaluate", *flags, f"--data={data}", "--format=json")[1])
    firsts = [drawn[0] for drawn in model.paraphrase(held_out, n=2, raw=True)]
    assert report["bleu"] == pytest.approx(sacrebleu.corpus_bleu(firsts, [references]).score)
    assert report["decoding"][str(tiny_run)]["top_k"] == 10
    assert [row["system"] for row in report["rows"] if row["choice"] == "first"] == [
        str(tiny_run),
        f"{tiny_run}/best",
        "copy the input",
    ]


def test_inputs_that_were_trained_on_are_left_out(pg_jax, tiny_run, held_out, tmp_path):
    data, flags = tmp_path / "test.txt", ["evaluate", f"--model={tiny_run}", "--n=1"]
    data.write_text(lines(held_out))
    status, clean, err = pg_jax(*flags, f"--data={data}", "--format=json")
    assert status == 0 and "trained on" not in err
    trained = [e.source for e in toy.translations(40) if e.source_lang == "en"][:3]
    data.write_text(lines([*held_out, *(text.upper() for text in trained)]))
    flags += [f"--data={data}", "--format=json"]
    _, out, err = pg_jax(*flags)
    assert "was trained on 3 of the test sentences" in err
    assert json.loads(out)["rows"] == json.loads(clean)["rows"]
    data.write_text(lines(trained))
    assert "Every input or its reference was trained on" in pg_jax(*flags)[2]
    assert json.loads(pg_jax(*flags, "--keep-seen")[1])["inputs"] == 3


def test_a_sweep_trades_relevance_for_diversity(pg_jax, tiny_run, held_out, tmp_path):
    (tmp_path / "test.txt").write_text(lines(held_out))
    words = sorted({word for text in held_out for word in text.lower().strip(".").split()})
    rng = np.random.default_rng(0)
    (tmp_path / "vectors.txt").write_text(
        lines(f"{word} {' '.join(map(str, rng.normal(size=20)))}" for word in words)
    )
    flags = "sweep", f"--model={tiny_run}", f"--data={tmp_path}/test.txt", f"--output={tmp_path}"
    assert "Relevance needs --vectors" in pg_jax(*flags)[2]
    more = f"--vectors={tmp_path}/vectors.txt", "--temperatures=3,0", "--n=4", r"--label==$\a$"
    (tmp_path / "sweep.png").write_text("mine")
    assert "sweep.png exists" in pg_jax(*flags, *more)[2]
    assert pg_jax(*flags, *more, "--overwrite")[0] == 0
    cold, hot = csv.DictReader((tmp_path / "sweep.csv").read_text("utf-8-sig").splitlines())
    assert (cold["model"], float(cold["inverse_self_bleu"])) == (r"'=$\a$", 0)
    assert float(hot["inverse_self_bleu"]) > 0.5
    assert float(hot["vector_extrema"]) < float(cold["vector_extrema"])
    assert (tmp_path / "sweep.pdf").read_bytes().startswith(b"%PDF")


def test_training_reports_bleu_and_keeps_its_lowest_loss(pg_jax, tiny_run):
    events = read_events(tiny_run)
    assert max(events["validation/bleu"].values()) > 20
    assert 0 < max(events["validation/copy_rate"].values()) < 100
    kept = json.loads(pg_jax("inspect", tiny_run, "--format=json")[1])["best"]
    losses = events["validation/loss"]
    assert kept["step"] == min(losses, key=losses.get)


@pytest.mark.parametrize(("metric", "step"), [("loss", 3), ("bleu", 2)])
def test_only_a_better_score_replaces_the_best_weights(tmp_path, metric, step):
    folder = epath.Path(tmp_path)
    for at, value in enumerate([2.0, 3.0, 1.0, float("nan"), 1.5], 1):
        state = State(np.array(at), {"weight": np.full(2, at)}, None)
        best.keep_if_best(folder, metric, value, at, state)
    assert checkpoints.newest_note(folder)["step"] == step
    assert len(checkpoints.saved_steps(folder)) == 1
