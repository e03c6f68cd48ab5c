"""Outputs that appear whole, as those of `sweep`, `export` and `data mine` do."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from etils import epath

from pg_jax import UserError, cli
from pg_jax.pretrained import safetensors_files
from pg_jax.saved import outputs
from tests.helpers import ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return epath.Path(tmp_path)


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def test_an_output_is_replaced_whole_and_only_when_asked(folder):
    before = {"a": "", "b": "old", "mine": "kept"}
    for name, text in before.items():
        (folder / name).write_text(text)
    with pytest.raises(UserError, match="b exists and is not empty"):
        outputs.drafted(folder, "ab").__enter__()
    with pytest.raises(KeyboardInterrupt), outputs.drafted(folder, "ab", True) as draft:
        (draft / "b").write_text("half")
        raise KeyboardInterrupt
    assert contents(folder) == before
    with outputs.drafted(folder, "ab", True) as draft:
        (draft / "a").write_text("new")
    assert contents(folder) == {"a": "new", "mine": "kept"}


def test_a_file_that_appears_meanwhile_is_kept(folder):
    with pytest.raises(UserError, match="not empty"), outputs.drafted(folder, "a") as draft:
        (draft / "a").write_text("ours")
        (folder / "a").write_text("theirs")
    assert contents(folder) == {"a": "theirs"}


def test_a_second_writer_is_refused_until_the_first_is_killed(folder, capsys):
    first = "import sys, etils.epath as e; from pg_jax.saved import outputs\n"
    first += "with outputs.drafted(e.Path(sys.argv[1]), ['mined.tsv']) as draft:\n"
    first += "  (draft / 'left').write_text('over'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", first, folder], cwd=ROOT, **pipes) as running:
        running.stdout.readline()
        status = cli.main(["data", "mine", "toy:translations", "--output=mined.tsv"])
        running.kill()
    assert status == 2 and "Another job is writing mined.tsv" in capsys.readouterr().err
    with outputs.drafted(folder, ["mined.tsv"]) as draft:
        (draft / "mined.tsv").write_text("whole")
    assert contents(folder) == {"mined.tsv": "whole"}


def test_a_new_split_replaces_all_of_the_old_but_never_its_input(folder, capsys):
    Path("x.tsv").write_text("source\ttarget\n" + "".join(f"a {i}\tb {i}\n" for i in range(40)))
    split = ["data", "split", "--output=parts"]
    assert cli.main([*split, "x.tsv"]) == 0 and cli.main([*split, "x.tsv"]) == 2
    assert cli.main([*split, "x.tsv", "--test=0", "--overwrite"]) == 0
    assert sorted(os.listdir("parts")) == ["train.tsv", "validation.tsv"]
    assert cli.main([*split, "parts/train.tsv", "--overwrite"]) == 2
    assert "would overwrite the input" in capsys.readouterr().err


def test_weights_are_as_readable_as_other_files_and_keep_their_order(tmp_path):
    (tmp_path / "other").touch()
    transposed = np.arange(6, dtype=np.float32).reshape(2, 3).T
    safetensors_files.write(file := tmp_path / "weights", {"a": transposed})
    assert file.stat().st_mode == (tmp_path / "other").stat().st_mode
    assert safetensors_files.read(str(file), "a").tolist() == [[0, 3], [1, 4], [2, 5]]
