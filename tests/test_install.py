"""The package works where there is no checkout."""

import json
import shutil
import sys

import pytest

from tests.helpers import ROOT, make_checkout, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_generates(source, tmp_path):
    checkout = make_checkout(tmp_path)
    uv, requirement = [sys.executable, "-m", "uv"], f"git+file://{checkout}"
    if source == "wheel":
        run(
            *uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, cwd=checkout
        )
        (requirement,) = tmp_path.glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    pins = ["--constraint", ROOT / "requirements.txt"]
    run(*uv, "pip", "install", "--python", "env/bin/python", *pins, requirement, cwd=tmp_path)
    shutil.rmtree(checkout)

    pg_jax = tmp_path / "env/bin/pg-jax"
    run(
        pg_jax,
        "train",
        "--config=lm:tiny",
        "--workdir=run",
        "--config.train.steps=100",
        cwd=tmp_path,
    )
    flags = ["--model=run", "--raw", "--format=jsonl", "My dad buys a boat."]
    assert len(json.loads(run(pg_jax, "generate", *flags, cwd=tmp_path))["paraphrases"]) == 3
