import os
import shutil
import sys

import pytest

from tests.helpers import ROOT


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Writes a stand-in, by default onto the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def write(name, text, python=False):
        path = tmp_path / "bin" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{sys.executable} -IS\n{text}" if python else f"#!/bin/bash\n{text}")
        path.chmod(0o755)

    return write


@pytest.fixture
def checkout(tmp_path, program):
    """The launchers, with an installer that only notes its extra and copies `bin/trainer`."""
    folder = tmp_path / "check out"
    shutil.copytree(ROOT / "launch", folder / "launch")
    installer = 'cd "$(dirname "$0")/.."; mkdir -p .venv/bin; echo "$@" >.venv/extra\n'
    program(folder / "launch/install.sh", installer + f"cp {tmp_path}/bin/trainer .venv/bin/pg-jax")
    return folder
