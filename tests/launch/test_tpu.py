"""A job's life on workers that run the real worker.sh."""

import json
import shlex
import shutil
import subprocess
import time

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="workers run on Linux")
AWKWARD = [
    "--config.data.train=gs://bucket/a b/*.tsv",
    '--config.x=it\'s "$HOME" `id`;\n\\',
    "",
    "--",
]
TRAIN = [
    "--config=lm:paper",
    "--config.data.monolingual=",
    "--workdir",
    "gs://bucket/run",
    *AWKWARD,
]
# Its k-th start on a worker does the k-th entry of `script`: an exit status, or wait for SIGTERM.
TRAINER = """
import json, os, pathlib, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(75))
cloud, code = pathlib.Path(os.environ["CLOUD"]), pathlib.Path.cwd()
if sys.argv[1] == "doctor":
    with open(cloud / f"doctors{code.parents[1].name}", "a") as file:
        print(json.dumps(sys.argv[2:]), file=file)
    print("the doctor's finding", flush=True)
    action = os.environ.get("DOCTOR", "0")
    time.sleep(60) if action == "wait" else sys.exit(int(action))
starts = cloud / f"starts{code.parents[1].name}"
with open(starts, "a") as file:
    print(json.dumps([sys.argv[1:], (code / "README.md").read_text()]), file=file)
print("the trainer's log", flush=True)
script = (cloud / "script").read_text().split()
action = script[min(len(starts.read_text().splitlines()), len(script)) - 1]
if action == "reboot":
    os.kill(os.getppid(), signal.SIGKILL)
time.sleep(60) if action == "wait" else sys.exit(int(action))
"""


@pytest.fixture
def cloud(launcher, tmp_path, checkout, program):
    program("trainer", TRAINER, python=True)
    program("python3", 'echo "$@" >>../python-calls')
    (checkout / "README.md").write_text("first")
    launcher.cloud.real_workers = True

    class Workers:
        run, calls = staticmethod(launcher.run), staticmethod(launcher.calls)

        def start(self, script, *flags, status=0, train=TRAIN):
            (tmp_path / "script").write_text(script)
            return launcher.start(*flags, status=status, train=train)

        def lines(self, name):
            file = tmp_path / name
            return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

        def wait_for_starts(self, count, of="starts"):
            deadline = time.monotonic() + 30
            while min(len(self.lines(f"{of}{worker}")) for worker in "01") < count:
                assert time.monotonic() < deadline
                time.sleep(0.02)

    return Workers()


def test_a_jobs_whole_life(cloud, launcher, tmp_path):
    launcher.cloud.coming = ["WAITING_FOR_RESOURCES", "UNAVAILABLE", "PROVISIONING", "ACTIVE"]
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
    assert {(call["zone"], call["project"]) for call in launcher.cloud.calls} == {("z", "p")}


def test_watch_replaces_a_preempted_slice_and_resumes_with_the_same_code(cloud, launcher, checkout):
    cloud.start("134 0", "--spot")
    cloud.wait_for_starts(1)
    (checkout / "README.md").write_text("edited since")
    launcher.cloud.coming = ["ACTIVE", "ACTIVE", "SUSPENDING:SERVICE", "SUSPENDED:SERVICE"]
    launcher.cloud.coming += ["FAILED", "PROVISIONING", "ACTIVE"]
    assert "done" in cloud.run("watch", "job", "--poll=0.02")
    assert len(cloud.calls("create")) == 3 and len(cloud.calls("delete")) == 2
    assert cloud.lines("starts1") == [[["train", *TRAIN], "first"]] * 2
    assert cloud.lines("doctors0") == cloud.lines("doctors1") == [TRAIN] * 2  # One for each slice.


@pytest.mark.parametrize(
    ("script", "starts", "status"),
    [("1", 1, 1), ("reboot 74 0", 3, 0), pytest.param("75", 6, 1, marks=pytest.mark.slow)],
)
def test_watch_resumes_after_an_interruption_but_never_loops(cloud, script, starts, status):
    said = cloud.start(script, "--watch", status=status)
    assert len(cloud.lines("starts0")) == starts and len(cloud.calls("create")) == 1
    assert ("failed by itself" in said) == ("the trainer's log" in said) == bool(status)
    assert len(cloud.lines("doctors0")) == starts


def test_nothing_trains_after_a_failed_doctor_unless_it_is_skipped(cloud, monkeypatch):
    monkeypatch.setenv("DOCTOR", "1")
    assert "the doctor's finding" in cloud.start("0", "--watch", status=1)
    assert not cloud.lines("starts0")
    cloud.start("0", "--watch", "--skip-doctor")
    assert len(cloud.lines("starts0")) == len(cloud.lines("doctors0")) == 1


def test_a_stop_during_the_doctor_is_heeded(cloud, monkeypatch):
    monkeypatch.setenv("DOCTOR", "wait")
    cloud.start("0")
    cloud.wait_for_starts(1, of="doctors")
    cloud.run("stop", "job")
    assert "2 exited 75" in cloud.run("status", "job") and not cloud.lines("starts0")


def test_a_stop_during_the_install_is_heeded(cloud, program):
    program("python3", 'touch "$XDG_STATE_HOME/pg-jax/job/stopped"')
    cloud.start("0")
    assert "2 idle" in cloud.run("status", "job")


@pytest.mark.parametrize("tpu", ["v4-32", "v5e-16", "v5p-8", "v6e-16"])
def test_a_dry_run_does_nothing_and_prints_commands_that_gcloud_takes(
    cloud, launcher, tmp_path, tpu
):
    printed = cloud.start("0", f"--tpu={tpu}", "--dry-run")
    assert not launcher.cloud.calls and not (tmp_path / "state").exists()
    launcher.cloud.answer(shlex.split(printed.splitlines()[0])[1:])
    assert not cloud.calls("create")[0]["spot"]
    last = [word for word in shlex.split(printed) if word.startswith("--command=")][-1]
    assert shlex.split(last)[2:] == TRAIN


def test_every_other_command_has_a_dry_run_too(cloud, launcher, checkout, program, tmp_path):
    cloud.start("0", "--watch")
    before = list(launcher.cloud.calls)
    for command in ("watch", "status", "stop", "delete"):
        assert cloud.run(command, "job", "--dry-run").startswith("gcloud compute tpus ")
    assert "tail -n 40 -F" in cloud.run("logs", "job", "--follow", "--dry-run")
    assert "/.venv/bin/tensorboard" in cloud.run("tensorboard", "job", "--dry-run")
    assert launcher.cloud.calls == before and not list(tmp_path.rglob("stopped"))
    program(checkout / ".venv/bin/tensorboard", 'echo "$@" >"$CLOUD/served"')
    cloud.run("tensorboard", "job")
    assert (tmp_path / "served").read_text() == "--logdir=gs://bucket/run/events\n"


def test_only_files_that_git_does_not_ignore_travel(cloud, checkout, tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=checkout, check=True)
    for name, text in {".gitignore": "weights", "weights": "", "my config.py": ""}.items():
        (checkout / name).write_text(text)
    cloud.start("0", "--watch")
    code = tmp_path / "slice/0/pg-jax-job/code"
    assert (code / "my config.py").exists() and not (code / "weights").exists()


def test_mistakes_are_refused_before_anything_is_paid_for(cloud, launcher, monkeypatch):
    assert "gs://" in cloud.start("0", train=["--config=lm", "--workdir=runs/a"], status=1)
    assert "v5e-16" in cloud.start("0", "--tpu=h100", status=1)
    assert "does not cover TPU7x" in cloud.start("0", "--tpu=tpu7x-8", status=1)
    assert "not both" in cloud.start("0", "--spot", "--reserved", status=1)
    assert "Put --reserved before --" in cloud.start("0", train=[*TRAIN, "--reserved"], status=1)
    late = ["--config=lm", "--workdir=gs://bucket/a", "--dry-run"]
    assert "Put --dry-run before --" in cloud.start("0", train=late, status=1)
    assert "No job named" in cloud.run("status", "other", status=1)
    assert "lower-case" in cloud.run("status", "../job", status=1)
    monkeypatch.setenv("PATH", "")
    assert "gcloud is not on the PATH" in cloud.start("0", status=1)
    assert not launcher.cloud.calls
