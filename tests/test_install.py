"""The package installs where the README says, and works where there is no checkout."""

import json
import shutil
import sys

import pytest

from tests.helpers import ROOT, make_checkout, run

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv"]
PURE_PYTHON_WITHOUT_WHEELS = ["promise", "rouge-score"]


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(
    "platform", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"]
)
def test_the_pins_resolve_without_a_compiler(python, platform, tmp_path, monkeypatch):
    """It runs outside the checkout, where no override of ours can hide a conflict."""
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    flags = [f"--python-version={python}", f"--python-platform={platform}", "--only-binary=:all:"]
    flags += [f"--no-binary={name}" for name in PURE_PYTHON_WITHOUT_WHEELS]
    command = [*UV, "pip", "compile", ROOT / "requirements.txt", *flags]
    try:  # Fetching every package's list of files again takes most of the time.
        pins = run(*command, "--offline", cwd=tmp_path)
    except AssertionError:
        pins = run(*command, cwd=tmp_path)
    assert "\njaxlib==" in pins and "\ntensorflow-datasets==" in pins


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """Both sources declare the same libraries, so those are installed and byte-compiled once."""
    folder = tmp_path_factory.mktemp("installed")
    run(*UV, "venv", "--python", sys.executable, "env", cwd=folder)
    return folder / "env"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_generates(source, env, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It could stand in for the installed copy.
    checkout = make_checkout(tmp_path)
    requirement = f"git+file://{checkout}"
    if source == "wheel":
        run(
            *UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, cwd=checkout
        )
        (requirement,) = tmp_path.glob("*.whl")
    pg_jax, python = env / "bin/pg-jax", ["--python", env / "bin/python"]
    run(*UV, "pip", "uninstall", *python, "pg-jax", cwd=tmp_path)
    assert not pg_jax.exists()
    pins = ["--constraint", ROOT / "requirements.txt"]
    run(*UV, "pip", "install", *python, *pins, requirement, cwd=tmp_path)
    shutil.rmtree(checkout)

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
