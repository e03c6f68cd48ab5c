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


def install(env, requirement, checkout):
    """Gives the installed command, with no checkout left for it to lean on."""
    pg_jax, python = env / "bin/pg-jax", ["--python", env / "bin/python"]
    run(*UV, "pip", "uninstall", *python, "pg-jax", cwd=checkout.parent)
    assert not pg_jax.exists()
    pins = ["--constraint", ROOT / "requirements.txt"]
    run(*UV, "pip", "install", *python, *pins, requirement, cwd=checkout.parent)
    shutil.rmtree(checkout)
    return pg_jax


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It could stand in for the installed copy.
    return make_checkout(tmp_path)


def test_an_installed_wheel_trains_and_generates(env, checkout, tmp_path):
    run(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, cwd=checkout)
    pg_jax = install(env, *tmp_path.glob("*.whl"), checkout)
    brief = [f"--config.{s}" for s in ("train.steps=2", "train.real_token_share=0")]
    run(pg_jax, "train", "--config=lm:tiny", "--workdir=run", *brief, cwd=tmp_path)
    flags = ["--model=run", "--raw", "--format=jsonl", "My dad buys a boat."]
    assert len(json.loads(run(pg_jax, "generate", *flags, cwd=tmp_path))["paraphrases"]) == 3


def test_a_copy_installed_from_git_has_the_configs_and_the_ready_models(env, checkout, tmp_path):
    pg_jax = install(env, f"git+file://{checkout}", checkout)
    assert list(env.glob("lib/*/site-packages/pg_jax/configs/lm.py"))
    facts = json.loads(run(pg_jax, "inspect", "ready:multilingual", "--format=json", cwd=tmp_path))
    assert sorted(facts["languages"]) == ["de", "en", "es", "fr"]
