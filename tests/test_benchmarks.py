"""The speed benchmark runs, at toy size. Nothing here judges a time."""

import json

import pytest

from tests.helpers import ROOT, run


@pytest.mark.slow
def test_the_accelerator_benchmark_runs_on_a_cpu_and_pytorchs_gan_agrees_with_ours(tmp_path):
    """It fails by itself if the GAN's losses or gradient norms differ from PyTorch's."""
    flags = "--accelerator", "--tiny", "--rounds=1"
    table = run("benchmarks/run.sh", tmp_path / "rows.json", *flags, cwd=ROOT)
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [row["target"] for row in rows] == [0.4, 50, 1.5, 1, 1]
    for row in rows:
        assert row["ratio"] == pytest.approx(row["ours"] / row["theirs"])
        assert row["work"] in table and row["peer"] in table
