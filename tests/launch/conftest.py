import contextlib
import importlib
import io
import os
import shutil
import signal
import sys
import time
import types
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.launch.gcloud import Cloud, Refusal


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


class Launcher:
    """Runs launch/tpu.py in this process, against a stand-in cloud and on a clock of its own."""

    TRAIN = ("--config=lm:tiny", "--workdir=gs://bucket/run")

    def __init__(self, main, cloud):
        self.main, self.cloud, self.seconds = main, cloud, 0
        self.before_each_step = self.after_each_call = lambda: None

    def execute(self, command, show):
        self.before_each_step()
        try:
            result = 0, self.cloud.answer(command[1:]), ""
        except Refusal as refusal:
            result = 1, "", f"ERROR: {refusal}\n"
        self.after_each_call()
        if show:
            print(result[1] + result[2], end="")
        return (result[0], "", "") if show else result

    def sleep(self, seconds):
        self.seconds += seconds
        if self.seconds > 24 * 3600:
            pytest.fail("The launcher never ends.")
        self.before_each_step()
        if self.cloud.real_workers:
            time.sleep(0.02)

    def attempt(self, *words):
        """Returns the exit status, and all that a terminal would show."""
        signals = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        handlers = {number: signal.signal(number, lambda *_: None) for number in signals}
        try:
            with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
                return self.main(list(words)), out.getvalue()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def run(self, *words, status=0):
        actual, said = self.attempt(*words)
        assert actual == status, said
        return said

    def start(self, *flags, status=0, train=TRAIN):
        return self.run(
            "start", "job", "--zone=z", "--tpu=v5e-16", *flags, "--", *train, status=status
        )

    def calls(self, verb):
        return [call for call in self.cloud.calls if call["verb"] == verb]


@pytest.fixture
def launcher(tmp_path, checkout, program, monkeypatch):
    # The stand-ins are on the PATH too, so that nothing reaches a real gcloud or SSH agent.
    program("gcloud", Path(__file__).with_name("gcloud.py").read_text(), python=True)
    program("ssh-add", "exit 2")
    program(checkout / "launch/plan.sh", "echo 'pg-jax needs Python 3.11.' >&2; exit 1")
    for name, folder in {"CLOUD": "", "XDG_STATE_HOME": "state", "HOME": "home"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.syspath_prepend(ROOT / "launch")
    tpu = importlib.import_module("tpu")
    launcher = Launcher(tpu.main, Cloud(str(tmp_path)))
    monkeypatch.setattr("cloud_tpu.gcloud._execute", launcher.execute)
    clock = types.SimpleNamespace(sleep=launcher.sleep, strftime=time.strftime)
    for module in ("cloud_tpu.watch", "cloud_tpu.slice"):
        monkeypatch.setattr(f"{module}.time", clock)
    for module in ("tpu", "cloud_tpu.job", "cloud_tpu.checks", "cloud_tpu.ending"):
        monkeypatch.setattr(f"{module}.CHECKOUT", checkout)
    return launcher
