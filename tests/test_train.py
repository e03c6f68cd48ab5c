import json
import shutil

import pytest

from pg_jax import Paraphraser, UserError
from pg_jax.errors import StorageError
from pg_jax.saved.description import describe
from pg_jax.train import train_run
from tests.helpers import PAPER_STYLE, read_events, tiny_config, train_fully, write_toy_files


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """The paper's recipe, both stages, with dropout and every kind of noise."""
    return (
        PAPER_STYLE
        | write_toy_files(tmp_path_factory.mktemp("data"))
        | {"model.layers": 1, "model.dropout": 0.1, "noise.insertion": 0.05}
        | {"train.monolingual_steps": 3, "train.steps": 6, "train.real_token_share": 0}
        | {"train.checkpoint_every": 2, "train.keep_checkpoints": 9}
    )


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    train_run(tiny_config(settings), str(workdir))
    return workdir


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("step", [0, 2, 6])
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(settings, finished, copy, step):
    for checkpoint in (copy / "checkpoints").iterdir():
        if int(checkpoint.name) > step:
            shutil.rmtree(checkpoint)
    if not step:  # Stopped while it prepared the data.
        record = json.loads((copy / "run.json").read_text())
        (copy / "run.json").write_text(json.dumps(record | {"data_sha256": None}))
        (copy / "data/prepared.json").unlink()
        (copy / "data/train/tokens.npy").write_bytes(b"")
    else:
        assert describe(str(copy))["step"] == step
    train_run(tiny_config(settings), str(copy))
    assert describe(str(copy)) == describe(str(finished))


@pytest.mark.slow
def test_the_shipped_recipe_resumes_bit_for_bit_too(tiny_run, tmp_path):
    copy = shutil.copytree(tiny_run, tmp_path / "moved")
    unbroken = describe(str(tiny_run))
    shutil.rmtree(copy / "checkpoints" / str(unbroken["step"]))
    train_fully("lm:tiny", copy)
    assert describe(str(copy))["state_sha256"] == unbroken["state_sha256"]


def test_a_finished_run_is_left_alone_until_it_gets_more_steps(settings, copy, tmp_path):
    before = snapshot(copy)
    train_run(tiny_config(settings), str(copy))
    describe(str(copy))
    Paraphraser.load(copy)
    assert snapshot(copy) == before
    renamed = shutil.copy(settings["data.train"], tmp_path / "renamed.tsv")
    train_run(tiny_config(settings | {"train.steps": 7, "data.train": renamed}), str(copy))
    assert describe(str(copy))["step"] == 10


def test_a_changed_key_is_logged_and_kept_with_its_step(settings, copy, caplog):
    caplog.set_level("INFO", "pg_jax")
    shutil.rmtree(copy / "checkpoints/9")
    shutil.copytree(copy / "checkpoints/8", copy / "checkpoints/backup_20270102")
    train_run(tiny_config(settings | {"optimizer.learning_rate": 0.001}), str(copy))
    assert "After step 8, config.optimizer.learning_rate is 0.001. It was 0.006." in caplog.text
    assert json.loads((copy / "run.json").read_text())["earlier_values"] == [
        {"key": "optimizer.learning_rate", "value": 0.006, "until": 8}
    ]
    assert describe(str(copy))["step"] == 9


def test_a_path_that_cannot_hold_checkpoints_is_refused_at_once(settings, tmp_path):
    with pytest.raises(UserError, match="Checkpoints cannot be kept in"):
        train_run(tiny_config(settings), str(tmp_path / "lr=[1e-3]"))
    assert not list(tmp_path.iterdir())


def test_resuming_with_another_model_or_other_data_is_refused(settings, copy, tmp_path):
    before = snapshot(copy)
    with pytest.raises(UserError, match=r"trained with config\.model\.layers=1, not 2"):
        train_run(tiny_config(settings | {"model.layers": 2}), str(copy))
    (tmp_path / "other.tsv").write_text("en\tes\na\tb\n")
    with pytest.raises(UserError, match=r"other text in config\.data\.train"):
        train_run(tiny_config(settings | {"data.train": tmp_path / "other.tsv"}), str(copy))
    assert snapshot(copy) == before


def test_a_folder_with_other_files_is_not_written_to(settings, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(UserError, match="not a work directory"):
        train_run(tiny_config(settings), str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_newer_format_is_refused(copy):
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade pg-jax"):
        Paraphraser.load(copy)


def test_a_damaged_checkpoint_is_named_and_kept(copy):
    shutil.rmtree(copy / "checkpoints/9/params/ocdbt.process_0")
    with pytest.raises(UserError, match="checkpoints/9 cannot be read"):
        Paraphraser.load(copy)
    assert (copy / "checkpoints/9/rest").exists()


@pytest.mark.parametrize("error", [OSError(5, "I/O error"), ValueError("UNAVAILABLE: HTTP 503")])
def test_a_passing_failure_to_read_condemns_no_checkpoint(settings, copy, monkeypatch, error):
    def fail(*_, **__):
        raise error

    before = snapshot(copy)
    monkeypatch.setattr("orbax.checkpoint.StandardCheckpointHandler.restore", fail)
    with pytest.raises(StorageError, match="checkpoints/9 cannot be read just now"):
        train_run(tiny_config(settings), str(copy))
    assert snapshot(copy) == before


def test_tensorboard_has_curves_config_and_samples(finished):
    events = read_events(finished)
    tags = "train/learning_rate train/gradient_norm train/update_norm train/weight_norm"
    for tag in f"{tags} speed/tokens_per_second speed/step_seconds speed/input_wait".split():
        assert list(events[tag]) == [3, 9] and min(events[tag].values()) > 0
    for part in ("train", "validation"):
        assert list(events[f"{part}/target_loss/en"]) == [3, 9]
        assert list(events[f"{part}/target_loss/es"]) == [9]  # The first stage is all English.
    assert events["final/loss"] == {9: events["validation/loss"][9]}
    assert json.loads(events["config"][0])["noise"]["insertion"] == 0.05
    samples = events["samples/en"][9].decode().splitlines()
    assert samples[0] == "| Input | Draw 1 | Draw 2 | Draw 3 |" and len(samples) > 3
    assert 1 <= events["validation/distinct_outputs"][9] <= 5


def test_same_language_pairs_train_a_supervised_model(tmp_path):
    rows = [f"wie geht es {i}\twas ist los {i}\t{i % 2}\n" for i in range(40)]
    (tmp_path / "x.de.tsv").write_text("source\ttarget\tlabel\n" + "".join(rows))
    overrides = {"data.train": tmp_path / "x.de.tsv", "train.steps": 2, "model.layers": 1}
    train_run(tiny_config(overrides | {"data.holdout": 0}), str(tmp_path / "run"))
    assert describe(str(tmp_path / "run"))["supervision"] == "supervised"
    assert len(Paraphraser.load(tmp_path / "run").paraphrase(["wie geht"], raw=True)[0]) == 3
