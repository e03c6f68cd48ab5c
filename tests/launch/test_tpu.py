import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="workers run on Linux")
AWKWARD = ["--config.data.train=a b/*.tsv", '--config.x=it\'s "$HOME" `id`;\n\\', "", "--"]
TRAIN = ["--config=lm:paper", "--workdir", "gs://bucket/run", *AWKWARD]
# Its k-th start on a worker does the k-th entry of `script`: an exit status, or wait for SIGTERM.
TRAINER = """
import json, os, pathlib, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(75))
cloud, code = pathlib.Path(os.environ["CLOUD"]), pathlib.Path.cwd()
starts = cloud / f"starts{code.parents[1].name}"
with open(starts, "a") as file:
    print(json.dumps([sys.argv[1:], (code / "README.md").read_text()]), file=file)
print("the trainer's log", flush=True)
script = (cloud / "script").read_text().split()
action = script[min(len(starts.read_text().splitlines()), len(script)) - 1]
if action == "preempted":
    (cloud / "states").write_text("ACTIVE ACTIVE SUSPENDING SUSPENDED FAILED PROVISIONING")
    sys.exit(134)
if action == "reboot":
    os.kill(os.getppid(), signal.SIGKILL)
time.sleep(60) if action == "wait" else sys.exit(int(action))
"""


@pytest.fixture
def cloud(tmp_path, checkout, program, monkeypatch):
    program("gcloud", Path(__file__).with_name("gcloud.py").read_text(), python=True)
    program("trainer", TRAINER, python=True)
    program("python3", 'echo "$@" >>../python-calls')
    (checkout / "README.md").write_text("first")
    (tmp_path / "states").write_text("")
    monkeypatch.setenv("CLOUD", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    class Cloud:
        command = (sys.executable, checkout / "launch/tpu.py")

        def run(self, *words, status=0):
            done = subprocess.run([*self.command, *words], capture_output=True, text=True)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout + done.stderr

        def start(self, script, *flags, status=0, train=TRAIN):
            (tmp_path / "script").write_text(script)
            own = ["--zone=z", "--tpu=v5e-16", "--poll=0.02", *flags]
            return self.run("start", "job", *own, "--", *train, status=status)

        def lines(self, name):
            file = tmp_path / name
            return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

        def calls(self, verb):
            return [call for call in self.lines("calls") if call["verb"] == verb]

        def wait_for_starts(self, count):
            deadline = time.monotonic() + 30
            while min(len(self.lines(f"starts{worker}")) for worker in "01") < count:
                assert time.monotonic() < deadline
                time.sleep(0.02)

    return Cloud()


def test_a_jobs_whole_life(cloud, tmp_path):
    (tmp_path / "states").write_text("WAITING_FOR_RESOURCES UNAVAILABLE PROVISIONING")
    assert "PROVISIONING" in cloud.start("wait", "--spot", "--project=p")
    (create,) = cloud.calls("create")
    assert create["spot"] and create["accelerator_type"] == "v5litepod-16"
    cloud.wait_for_starts(1)
    assert cloud.lines("starts0") == cloud.lines("starts1") == [[["train", *TRAIN], "first"]]
    assert (tmp_path / "slice/1/pg-jax-job/code/.venv/extra").read_text() == "tpu\n"
    assert "--python 3.11" in (tmp_path / "slice/1/pg-jax-job/python-calls").read_text()

    assert "ACTIVE, 2 running" in cloud.run("status", "job")
    assert cloud.run("logs", "job").count("the trainer's log") == 2
    assert cloud.run("logs", "job", "--worker=1").count("the trainer's log") == 1
    assert "Stop it first" in cloud.start("wait", "--spot", "--project=p", status=1)
    assert "Delete it first" in cloud.start("wait", "--project=p", status=1)
    cloud.run("stop", "job")
    assert "2 exited 75" in cloud.run("status", "job")
    assert "stopped by hand" in cloud.run("watch", "job")

    cloud.start("wait", "--spot", "--project=p")
    cloud.wait_for_starts(2)
    cloud.run("delete", "job")
    assert "no slice" in cloud.run("status", "job") and len(cloud.calls("create")) == 1
    assert {(call["zone"], call["project"]) for call in cloud.lines("calls")} == {("z", "p")}


def test_watch_replaces_a_preempted_slice_and_resumes_with_the_same_code(cloud, checkout):
    cloud.start("preempted 0", "--spot")
    cloud.wait_for_starts(1)
    (checkout / "README.md").write_text("edited since")
    assert "done" in cloud.run("watch", "job", "--poll=0.02")
    assert len(cloud.calls("create")) == 3 and len(cloud.calls("delete")) == 2
    assert cloud.lines("starts1") == [[["train", *TRAIN], "first"]] * 2


@pytest.mark.parametrize(
    ("script", "starts", "status"), [("1", 1, 1), ("reboot 74 0", 3, 0), ("75", 6, 1)]
)
def test_watch_resumes_after_an_interruption_but_never_loops(cloud, script, starts, status):
    said = cloud.start(script, "--watch", status=status)
    assert len(cloud.lines("starts0")) == starts and len(cloud.calls("create")) == 1
    assert ("failed by itself" in said) == ("the trainer's log" in said) == bool(status)


def test_a_stop_during_the_install_is_heeded(cloud, program):
    program("python3", 'touch "$XDG_STATE_HOME/pg-jax/job/stopped"')
    cloud.start("0")
    assert "2 idle" in cloud.run("status", "job")


def test_a_slice_that_fails_or_vanishes_ends_the_wait(cloud, tmp_path):
    (tmp_path / "states").write_text("FAILED FAILED")
    assert "quota" in cloud.start("0", status=1)
    cloud.start("0")  # Replaces the failed request.
    cloud.wait_for_starts(1)
    (tmp_path / "states").write_text("UNAVAILABLE " * 11)
    assert "UNAVAILABLE" in cloud.run("watch", "job", "--poll=0", status=1)
    assert "without a last checkpoint" in cloud.run("delete", "job")
    (tmp_path / "state/pg-jax/job/stopped").unlink()
    assert "has been deleted" in cloud.run("watch", "job", status=1)


@pytest.mark.parametrize("tpu", ["v4-32", "v5e-16", "v5p-8", "v6e-16"])
def test_a_dry_run_does_nothing_and_prints_commands_that_gcloud_takes(cloud, tmp_path, tpu):
    printed = cloud.start("0", f"--tpu={tpu}", "--dry-run")
    assert not cloud.lines("calls") and not (tmp_path / "state").exists()
    subprocess.run(printed.splitlines()[0], shell=True, check=True)
    assert not cloud.calls("create")[0]["spot"]
    last = [word for word in shlex.split(printed) if word.startswith("--command=")][-1]
    assert shlex.split(last)[2:] == TRAIN


def test_every_other_command_has_a_dry_run_too(cloud, checkout, program, tmp_path):
    cloud.start("0", "--watch")
    before = cloud.lines("calls")
    for command in ("watch", "status", "stop", "delete"):
        assert cloud.run(command, "job", "--dry-run").startswith("gcloud compute tpus ")
    assert "tail -n 40 -F" in cloud.run("logs", "job", "--follow", "--dry-run")
    assert "/.venv/bin/tensorboard" in cloud.run("tensorboard", "job", "--dry-run")
    assert cloud.lines("calls") == before and not list(tmp_path.rglob("stopped"))
    program(checkout / ".venv/bin/tensorboard", 'echo "$@"')
    assert cloud.run("tensorboard", "job") == "--logdir=gs://bucket/run/events\n"


def test_only_files_that_git_does_not_ignore_travel(cloud, checkout, tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=checkout, check=True)
    for name, text in {".gitignore": "weights", "weights": "", "my config.py": ""}.items():
        (checkout / name).write_text(text)
    cloud.start("0", "--watch")
    code = tmp_path / "slice/0/pg-jax-job/code"
    assert (code / "my config.py").exists() and not (code / "weights").exists()


def test_mistakes_are_refused_before_anything_is_paid_for(cloud, monkeypatch):
    assert "gs://" in cloud.start("0", train=["--config=lm", "--workdir=runs/a"], status=1)
    assert "v5e-16" in cloud.start("0", "--tpu=h100", status=1)
    late = ["--config=lm", "--workdir=gs://bucket/a", "--dry-run"]
    assert "Put --dry-run before --" in cloud.start("0", train=late, status=1)
    assert "No job named" in cloud.run("status", "other", status=1)
    assert "lower-case" in cloud.run("status", "../job", status=1)
    monkeypatch.setenv("PATH", "")
    assert "gcloud is not on the PATH" in cloud.start("0", status=1)
    assert not cloud.lines("calls")
