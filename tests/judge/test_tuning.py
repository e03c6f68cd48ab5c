"""The judge as a method, on a made-up DeBERTa and a rule that it can learn in seconds."""

import dataclasses
import json
import random
import shutil

import jax
import numpy as np
import pytest
from etils import epath
from scipy.special import logit

from pg_jax import Paraphraser, UserError, check, cli, config
from pg_jax.judge import batches
from pg_jax.judge.judge import Judge, chance
from pg_jax.parallel.host_slice import WHOLE_BATCH, HostSlice
from pg_jax.paraphrasing.confidence import Fit
from pg_jax.pretrained import hub
from pg_jax.saved.description import describe
from pg_jax.saved.model import export, open_model
from pg_jax.saved.workdir import Workdir
from pg_jax.train import train_run
from tests.helpers import read_events, run_pg_jax
from tests.judges import write_deberta

STEPS = 150


def labelled(count, seed):
    """A rewrite is wrong if it ends in z's. Each pair fits one width, which compiles once."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        source, start = ("".join(rng.choices("abcdefgh", k=rng.randint(4, 5))) for _ in range(2))
        right = rng.random() < 0.5
        rows.append((source, start + ("yyy" if right else "zzz"), right))
    return rows


def write(path, rows, names=("bad", "good")):
    lines = (f"{source}\t{output}\t{names[right]}\n" for source, output, right in rows)
    path.write_text("source\toutput\tlabel\n" + "".join(lines))
    return str(path)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judge")
    return {
        "model.pretrained": str(write_deberta(folder / "base", positions=128)),
        "data.train": write(folder / "train.tsv", labelled(400, seed=0)),
        "data.validation": write(folder / "held.tsv", labelled(37, seed=1), ("wrong", "right")),
        "optimizer.learning_rate": "3e-3",
        "train.steps": str(STEPS),
        "train.precision": "float32",
    }


@pytest.fixture(scope="module")
def run(keys, tmp_path_factory):
    train_run(config.load("judge:ready", keys), path := str(tmp_path_factory.mktemp("run")))
    return path


def chances(judge, rows):
    return chance(Judge(str(judge)).log_odds([row[:2] for row in rows], 4))


def test_it_learns_the_labels_and_check_uses_what_it_learned(run, keys):
    sources, outputs, right = zip(*labelled(50, seed=2), strict=True)

    def accuracy(judge):
        results = check(sources, outputs, judge=judge, min_confidence=0.5, skip_checks="language")
        return np.mean([r.passed == label for r, label in zip(results, right, strict=True)])

    assert accuracy(keys["model.pretrained"]) < 0.8 and accuracy(run) > 0.95


def test_the_logged_loss_is_that_of_the_merged_judge_on_every_validation_pair(run):
    rows = labelled(37, seed=1)
    found, right = chances(run, rows), np.array([row[2] for row in rows])
    logged = {
        tag: values[STEPS]
        for tag, values in read_events(epath.Path(run)).items()
        if STEPS in values
    }
    expected = -np.log(np.where(right, found, 1 - found)).mean()
    assert logged["validation/loss"] == pytest.approx(expected, rel=1e-3)
    assert logged["validation/accuracy"] == pytest.approx(np.mean((found > 0.5) == right))


def test_a_pass_has_each_pair_once_and_hosts_share_out_a_batch(run):
    stores, rows = Workdir(run).stores(), 8
    whole, *halves = (
        batches.feed((255, 254), rows, 0, stores, own).training
        for own in (WHOLE_BATCH, HostSlice((0,), 2), HostSlice((1,), 2))
    )
    drawn = [bytes(row) for step in range(72) for row in whole(step).tokens_BxL]
    # Batches are sorted 24 at a time, so the first pass ends within the third 24.
    assert len(set(drawn[: 48 * rows])) == 48 * rows < len(stores["train"]) == len(set(drawn))
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), *(half(5) for half in halves))
    jax.tree.map(np.testing.assert_array_equal, joined, whole(5))


def test_a_generators_export_carries_its_fit_and_a_local_judge(run, keys, tiny_run, tmp_path):
    base = shutil.copytree(keys["model.pretrained"], tmp_path / "base")
    judge = shutil.copytree(run, tmp_path / "judge")
    train_run(config.load("judge:ready", keys | {"model.pretrained": str(base)}), str(judge))
    generator = shutil.copytree(tiny_run, tmp_path / "generator")
    train_run(config.load("lm:tiny", {"decode.judge": str(judge)}), str(generator))

    def outputs(path):
        (result,) = Paraphraser.load(path).generate(["My dad buys a boat."], min_confidence=0)
        return {p.text: p.confidence for p in result.paraphrases}

    fit = Fit(intercept=1.0, judge_sha256=Judge(str(judge)).sha256)._asdict()
    fitted = dataclasses.replace(open_model(generator), confidence=fit)
    expected = {text: pytest.approx(chance(1 + logit(c))) for text, c in outputs(generator).items()}
    export(fitted, epath.Path(tmp_path / "first"), include_judge=False)
    export(open_model(tmp_path / "first"), epath.Path(tmp_path / "out"), include_judge=False)
    shutil.rmtree(tmp_path / "first")
    for folder in (base, judge):
        shutil.rmtree(folder)
    hub.find.cache_clear()
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert expected and outputs(moved) == expected
    assert not any(str(tmp_path) in file.read_text() for file in moved.rglob("model.json"))


def test_an_export_trains_on_in_a_new_language(run, keys, tmp_path):
    (tmp_path / "base").symlink_to(keys["model.pretrained"])
    assert cli.main(["export", f"--model={run}", f"--output={tmp_path / 'out'}"]) == 0
    rows = labelled(20, seed=3)
    np.testing.assert_array_equal(chances(tmp_path / "out", rows), before := chances(run, rows))
    assert describe(str(tmp_path / "out"))["method"] == "judge"

    data = write(tmp_path / "labels.it.tsv", labelled(60, seed=4), ("0", "1"))
    own = {"train.init_from": str(tmp_path / "out"), "train.steps": "1", "data.train": data}
    own |= {"optimizer.learning_rate": "1e-6", "data.validation": "", "data.languages": "it"}
    train_run(config.load("judge:adapt", keys | own), str(tmp_path / "on"))
    np.testing.assert_allclose(chances(tmp_path / "on", rows), before, atol=0.01)
    assert Judge(str(tmp_path / "on")).reads("it") and not Judge(run).reads("it")


def test_a_split_keeps_a_sources_right_and_wrong_rewrites_together(tmp_path):
    rows = [(f"source {i}", f"rewrite {i} {j}", j % 2) for i in range(40) for j in range(4)]
    file, parts = write(tmp_path / "labels.tsv", rows), tmp_path / "parts"
    assert (
        cli.main(["data", "split", file, f"--output={parts}", "--validation=32", "--test=0"]) == 0
    )
    sizes = {part.name: len(part.read_text().splitlines()) - 1 for part in parts.iterdir()}
    assert sizes == {"train.tsv": 128, "validation.tsv": 32}


@pytest.mark.parametrize(
    ("names", "message"),
    [(("good", "1"), "only right ones"), (("meh", "good"), "the label 'meh'")],
)
def test_labels_that_teach_nothing_are_refused(keys, tmp_path, names, message):
    data = {"data.train": write(tmp_path / "pairs.tsv", labelled(40, seed=0), names)}
    with pytest.raises(UserError, match=message):
        train_run(config.load("judge:ready", keys | data), str(tmp_path / "run"))


def test_a_judge_and_a_generator_are_not_taken_for_each_other(run, tiny_run, capsys):
    assert cli.main(["generate", f"--model={run}", "Hello there."]) == 2
    assert "is a judge" in capsys.readouterr().err
    with pytest.raises(UserError, match="is not a judge"):
        check(["Go."], ["Leave."], judge=tiny_run)


def test_only_a_deberta_is_tuned(keys, tmp_path):
    base = shutil.copytree(keys["model.pretrained"], tmp_path / "base")
    (base / "config.json").write_text(json.dumps({"model_type": "roberta"}))
    with pytest.raises(UserError, match="must be deberta-v2"):
        train_run(
            config.load("judge:ready", keys | {"model.pretrained": str(base)}),
            str(tmp_path / "run"),
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_resumed_on_four_devices_with_split_weights_it_ends_where_one_device_does(keys, tmp_path):
    own = keys | {"train.steps": "12", "optimizer.decay": "constant", "optimizer.warmup_steps": "0"}
    train_run(config.load("judge:ready", own), str(tmp_path / "one"))
    train_run(config.load("judge:ready", own | {"train.steps": "5"}), str(tmp_path / "four"))
    own |= {"train.sharding": "fully_sharded", "train.accumulate": "2"}
    flags = (f"--config.{key}={value}" for key, value in own.items())
    run_pg_jax("train", "--config=judge:ready", f"--workdir={tmp_path / 'four'}", *flags, devices=4)
    rows = labelled(10, seed=5)
    one, four = (chances(tmp_path / name, rows) for name in ("one", "four"))
    np.testing.assert_allclose(four, one, atol=1e-3)
    assert describe(str(tmp_path / "four"))["step"] == 12
