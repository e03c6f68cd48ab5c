"""`config.data.store`: prepared once, for many runs."""

import contextlib
import os
import shutil
import subprocess
import sys
import time

import pytest

from pg_jax import Paraphraser, UserError
from pg_jax.data.preparing import steps
from pg_jax.saved.description import describe
from pg_jax.train import train_run
from pg_jax.training import run_data
from tests.data.test_prepare import contents
from tests.helpers import run_pg_jax, tiny_config, write_toy_files


def test_a_store_is_reused_until_the_data_or_the_tokenizer_changes(tmp_path):
    settings = write_toy_files(tmp_path, 100) | {"data.store": tmp_path / "store"}

    def folder(changes=()):
        return run_data.prepare_store(tiny_config(settings | dict(changes)))

    first = folder()
    before = (first / "prepared.json").read_text()
    assert folder({"seed": 1, "model.layers": 3, "train.steps": 5}) == first
    others = [folder({"tokenizer.vocab_size": 400}), folder({"data.max_tokens": 20})]
    settings["data.train"].write_text(settings["data.train"].read_text() + "a\tb\n")
    assert len({first, *others, newest := folder()}) == 4
    assert (first / "prepared.json").read_text() == before
    settings["data.train"].unlink()
    assert folder() == newest
    with pytest.raises(UserError, match="No file matches"):
        folder({"data.max_tokens": 21})
    settings["data.monolingual"].write_text("Changed since.")
    with pytest.raises(UserError, match="No file matches"):
        folder()


def test_a_run_trains_from_a_store_without_the_files_and_generates_without_the_store(
    tmp_path, monkeypatch
):
    settings = write_toy_files(tmp_path, 100) | {"train.steps": 2, "model.layers": 1}
    train_run(tiny_config(settings), str(tmp_path / "own"))
    run_data.prepare_store(tiny_config(settings | {"data.store": tmp_path / "store"}))
    settings["data.train"].unlink()
    monkeypatch.delattr(steps, "prepare")
    run = str(tmp_path / "run")
    train_run(tiny_config(settings | {"data.store": tmp_path / "store"}), run)
    own, shared = describe(str(tmp_path / "own")), describe(run)
    assert own | {"config": 0} == shared | {"config": 0} and not (tmp_path / "run/data").exists()

    (tmp_path / "store").rename(tmp_path / "moved")
    with pytest.raises(UserError, match="No file matches"):
        train_run(tiny_config(settings | {"data.store": tmp_path / "store"}), run)
    train_run(tiny_config(settings | {"data.store": tmp_path / "moved", "train.steps": 3}), run)
    shutil.rmtree(tmp_path / "moved")
    assert describe(run)["step"] == 3
    assert len(Paraphraser.load(run).paraphrase(["My dad runs."], raw=True)[0]) == 3


@pytest.mark.slow
def test_a_killed_preparation_leaves_no_worker_and_goes_on_to_the_same_bytes(tmp_path):
    rows = (f"word {i} of {i % 977}\tpalabra {i}\n" for i in range(210_000))
    (tmp_path / "x.tsv").write_text("en\tes\n" + "".join(rows))
    flags = ["data", "prepare", "--config=lm:tiny", f"--config.data.train={tmp_path}/x.tsv"]
    flags += ["--config.tokenizer.sample=1000", "--config.data.store"]
    for shard in ("text-1.npz", "tokens-1.npz"):
        command = [sys.executable, "-m", "pg_jax", *flags, tmp_path / "broken"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            while process.poll() is None:
                with contextlib.suppress(OSError):
                    if any(tmp_path.glob(f"broken/*/*/train/{shard}")):
                        process.kill()
                time.sleep(0.01)
            process.communicate(timeout=60)  # A live worker would hold the pipe open.
        assert process.returncode == -9
    resumed, whole = (run_pg_jax(*flags, tmp_path / name) for name in ("broken", "whole"))
    assert "Going on" in resumed.stderr and "Reading" not in resumed.stderr
    (key,) = os.listdir(tmp_path / "whole")
    assert contents(tmp_path / "broken" / key) == contents(tmp_path / "whole" / key), whole.stderr
