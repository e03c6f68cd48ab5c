"""The benchmarks run, at toy size. Nothing here judges a time."""

import json
import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT, run

pytestmark = pytest.mark.slow


def accelerator(tmp_path, *flags, absent=()):
    """Its status and rows, where the packages in `absent` cannot be imported."""
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    blocker = "".join(f"import sys; sys.modules[{name!r}] = None\n" for name in absent)
    (tmp_path / "sitecustomize.py").write_text(blocker)
    command = [sys.executable, "benchmarks/accelerator.py", tmp_path / "rows.jsonl", *flags]
    env = os.environ | {"PYTHONPATH": str(tmp_path), "TORCHDYNAMO_DISABLE": "1"}
    status = subprocess.run(command, cwd=ROOT, env=env).returncode
    return status, list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))


def test_the_accelerator_benchmark_needs_no_tensorflow(tmp_path):
    status, rows = accelerator(tmp_path, "--tiny", "--only=lora", absent=["tensorflow"])
    assert status == 0 and all(row["rate"] > 0 for row in rows)
    assert [row["system"][:6] for row in rows] == ["pg-jax", "PyTorc", "PyTorc"]


def test_a_row_that_fails_is_written_and_does_not_stop_the_others(tmp_path):
    status, rows = accelerator(tmp_path, "--tiny", "--only=gan", "--only=lora", absent=["flax"])
    assert status == 1 and len(rows) == 6
    assert [row["error"] for row in rows[:2]] == ["ours.py failed: see its log."] * 2


def test_pytorchs_gan_gives_our_losses_and_gradient_norms(tmp_path):
    """The benchmark fails by itself if they differ."""
    flags = "--only=gan-adversarial", "--tiny", "--rounds=1"
    run("benchmarks/run.sh", tmp_path / "rows.json", *flags, cwd=ROOT)
    assert json.loads((tmp_path / "rows.json").read_text())[0]["peer"] == "PyTorch float32"
