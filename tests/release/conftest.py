import json
import logging
import shutil
from pathlib import Path

import pytest

from pg_jax import cli


@pytest.fixture
def release():
    """A test that is about another release has this as a parameter."""
    return "509a4a2"


@pytest.fixture
def answers(release, tmp_path, monkeypatch):
    """What the release answered. The test runs in a copy of what the release stored."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / release, tmp_path / "stored"))
    # An adapter names its base by a whole path, which the files give as if they were in /stored.
    for file in map(Path, ["answers.json", "lora/run.json", "adapter/model.json"]):
        if file.exists():
            file.write_text(file.read_text().replace("/stored/base", f"{Path.cwd()}/base"))
    return json.loads(Path("answers.json").read_text())


@pytest.fixture
def succeed(capsys, monkeypatch):
    """Runs a command that must end with `status`, and gives its output and its log."""
    log = logging.getLogger("pg_jax")
    for setting in ("handlers", "propagate", "level"):  # The command changes these.
        monkeypatch.setattr(log, setting, getattr(log, setting))

    def run(*flags, status=0):
        found, captured = cli.main(list(map(str, flags))), capsys.readouterr()
        assert found == status, captured.err
        return captured

    return run


@pytest.fixture
def refusal(succeed):
    """Runs a command that must be refused, and gives its message."""
    return lambda *flags: succeed(*flags, status=2).err
