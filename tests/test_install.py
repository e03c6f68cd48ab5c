"""The package works where there is no checkout, and the quick start in a fresh one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the working tree as it is now."""
    folder = tmp_path / "checkout"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_generates(source, checkout, tmp_path):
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


def test_the_quick_start_prints_paraphrases(checkout):
    printed = run("launch/quickstart.sh", cwd=checkout)
    assert printed.count("    -> ") >= 8
    assert (checkout / "runs/quickstart/run.json").exists()
