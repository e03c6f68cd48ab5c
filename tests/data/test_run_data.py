"""A run finds its store from any directory, has room for it, and validates on a bounded set."""

import shutil
import types

import pytest

from pg_jax.data import readers
from pg_jax.data.preparing import selection
from pg_jax.data.store import TokenStore
from pg_jax.errors import StorageError
from pg_jax.saved.workdir import Workdir
from pg_jax.training import run_data
from tests.helpers import ROOT, prepare, tiny_config, write_toy_files


def test_a_relative_store_is_found_from_another_directory_and_after_moves(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    (run := tmp_path / "scratch/run").mkdir(parents=True)
    settings = write_toy_files(tmp_path, 100) | {"data.store": "store"}
    run_data.prepare(tiny_config(settings), Workdir(run), {})
    count = len(Workdir(run).stores()["train"])
    monkeypatch.chdir(tmp_path)
    assert len(Workdir(run).stores()["train"]) == count > 0
    assert len(Workdir(run.rename(project / "run")).stores()["train"]) == count
    project.rename(tmp_path / "moved")
    assert len(Workdir("moved/run").stores()["train"]) == count
    shutil.rmtree("moved/store")
    assert Workdir("moved/run").stores() == {}


def test_a_released_run_finds_its_relative_store_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(Workdir(ROOT / "tests/release/509a4a2/mcwgan").stores()["train"]) > 0


def test_too_little_room_for_a_remote_store_is_said_before_any_copy(monkeypatch):
    data = Workdir(ROOT / "tests/release/509a4a2/lm").prepared("")
    monkeypatch.setattr(TokenStore, "bytes_to_copy", lambda _: 5 * 10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=9 * 10**9))
    with pytest.raises(StorageError, match=r"20,000 MB, but .* 9,000 MB free\. Set TMPDIR"):
        run_data.open_stores(data)


@pytest.mark.parametrize(("holdout", "kept"), [(0, 10), (25, 25), (99, 40)])
def test_a_large_validation_file_is_sampled_but_all_of_it_stays_out_of_training(
    holdout, kept, tmp_path, monkeypatch
):
    monkeypatch.setattr(selection, "MAX_VALIDATION_PAIRS", 10)
    rows = [f"word {i}\tpalabra {i}\n" for i in range(100)]
    settings = {"data.holdout": holdout, "data.both_directions": False, "tokenizer.kind": "words"}
    for name, lines in {"train": rows, "validation": rows[:40]}.items():
        settings[f"data.{name}"] = file = tmp_path / f"{name}.tsv"
        file.write_text("en\tes\n" + "".join(lines))
    _, stores = prepare(tiny_config(settings), tmp_path / "data")
    assert (len(stores["train"]), len(stores["validation"])) == (60, kept)
    assert len(list(readers.read(str(tmp_path / "data/validation.tsv")))) == kept
