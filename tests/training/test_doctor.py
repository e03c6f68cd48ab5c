"""The doctor passes a sound machine, leaves nothing behind, and each of its checks can fail."""

import dataclasses
import os
import shutil
import signal
import socket
import sys
import tempfile

import jax
import jax.numpy as jnp
import pytest

from pg_jax import cli, methods
from pg_jax.saved import checkpoints, lock
from pg_jax.saved.workdir import Workdir
from pg_jax.training import preemption
from pg_jax.training.doctor import machines, one_step
from pg_jax.training.doctor.one_step import is_finite
from tests import forking
from tests.faults import bucket
from tests.helpers import PG_JAX, ROOT, run, run_pg_jax

NO_STEP = "from pg_jax.training.doctor import one_step; one_step.is_finite = str"


@pytest.fixture
def doctor(monkeypatch, capsys):
    """Runs in this process, without the step, which is slow."""
    monkeypatch.setattr(one_step, "is_finite", str)
    monkeypatch.setattr(preemption, "exit_at_sigterm", lambda: None)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    def examine(*flags, status=0):
        assert cli.main(["doctor", *map(str, flags)]) == status
        return "".join(capsys.readouterr())

    return examine


def verdicts(output):
    return {line[:12].strip(): line[12:22].strip() for line in output.splitlines()}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_it_takes_trains_flags_and_leaves_no_folder_behind(doctor, tmp_path):
    said = doctor("--workdir", tmp_path / "runs/new", "--config=lm:paper", "--config.seed", 3)
    assert verdicts(said)["checkpoint"] == "ok" and not contents(tmp_path)
    assert verdicts(doctor())["checkpoint"] == "left out"


def test_a_run_under_way_is_not_disturbed(doctor, tmp_path):
    folder = shutil.copytree(ROOT / "tests/release/509a4a2/residual_lstm", tmp_path / "run")
    (folder / "checkpoints/401.orbax-checkpoint-tmp").mkdir()
    with lock.held(Workdir(folder).root):
        before = contents(folder)
        assert verdicts(doctor("--workdir", folder))["checkpoint"] == "ok"
        assert contents(folder) == before


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [("damage", 1, "checkpoint check failed: The checkpoint"), ("SIGTERM", 75, "SIGTERM")],
)
def test_a_round_trip_that_goes_wrong_leaves_nothing(
    doctor, tmp_path, monkeypatch, fault, status, message
):
    def restore(checkpoint, *rest, real=checkpoints.restore):
        Workdir(tmp_path).require_ours_or_empty()  # So a kill now would not keep a run out.
        if fault == "damage":
            (checkpoint / "checksums/metadata").write_text('{"params": [1], "rest": [1, 1]}')
        else:
            os.kill(os.getpid(), signal.SIGTERM)
        return real(checkpoint, *rest)

    monkeypatch.setattr(checkpoints, "restore", restore)
    assert message in doctor("--workdir", tmp_path, status=status) and not contents(tmp_path)


def test_a_work_directory_that_cannot_be_written_has_the_status_of_storage(doctor, tmp_path):
    (tmp_path / "file").touch()
    said = doctor("--workdir", tmp_path / "file/run", status=74)
    assert f"checkpoint check failed: {tmp_path}/file/run cannot be read or written" in said


def test_a_missing_accelerator_fails(doctor, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    assert "devices check failed: JAX_PLATFORMS is cuda, but" in doctor(status=1)


def test_a_wrong_sum_fails(doctor, monkeypatch):
    monkeypatch.setattr(machines.jnp, "sum", lambda x, axis: jnp.max(x, axis) + 1)
    assert "collective check failed: a sum over all devices is wrong" in doctor(status=1)


@pytest.mark.slow
def test_a_step_that_is_not_finite_fails(doctor, monkeypatch):
    def build(*arguments, real=methods.build):
        method = real(*arguments)

        def init(key):
            state = method.init(key)
            return state._replace(params=jax.tree.map(lambda x: x * jnp.nan, state.params))

        return dataclasses.replace(method, init=init)

    monkeypatch.setattr(one_step, "is_finite", is_finite)
    monkeypatch.setattr(methods, "build", build)
    assert "step check failed: these are not finite: " in doctor(status=1)


@pytest.mark.slow
def test_a_check_that_hangs_fails():
    hang = "machines.collective = lambda: time.sleep(600)"
    before = "import time; from pg_jax.training.doctor import examination, machines\n"
    before += f"machines.devices = str; examination.SECONDS_FOR_A_CHECK = 1; {hang}"
    done = run_pg_jax("doctor", before=before)
    assert done.returncode == 1 and "collective check failed: no answer" in done.stderr


@pytest.mark.slow
def test_it_passes_on_two_devices_with_no_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    absent = "import sys; sys.modules.update(tensorflow=None)"
    said = run(
        sys.executable, "-c", f"{absent}\n{PG_JAX}", "doctor", "--workdir", tmp_path, cwd=ROOT
    )
    assert verdicts(said) == dict.fromkeys(["devices", "collective", "step", "checkpoint"], "ok")
    assert "2 x cpu" in said


def on_two_hosts(*workdirs, before=NO_STEP):
    """Their statuses, and all that they print."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = ["doctor", f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num-processes=2"]
    program = f"import os; os.environ['PJRT_NPROC'] = '8'\n{before}\n{PG_JAX}"
    with tempfile.TemporaryFile("a+") as log:
        hosts = [
            forking.Process(program, [*flags, f"--process-id={i}", f"--workdir={own}"], log, log)
            for i, own in enumerate(workdirs)
        ]
        try:
            statuses = [host.wait(600) for host in hosts]
        finally:
            for host in hosts:
                host.kill()
        log.seek(0)
        return statuses, log.read()


@pytest.mark.slow
def test_two_hosts_must_see_the_same_work_directory(tmp_path):
    statuses, said = on_two_hosts(tmp_path / "a", tmp_path / "a", before="")
    assert "the loss is" in said, said
    assert statuses == [0, 0] and said.count("2 x cpu on 2 hosts") == 1, said
    statuses, said = on_two_hosts(tmp_path / "a", tmp_path / "b")
    assert statuses == [1, 1] and "does not see" in said and not contents(tmp_path), said


@pytest.mark.slow
def test_nothing_is_left_in_a_bucket(monkeypatch):
    with bucket.serve() as (objects, env):
        # TensorFlow's own client cannot be pointed at this server.
        for name, value in (env | {"EPATH_USE_TF": "0"}).items():
            monkeypatch.setenv(name, value)
        done = run_pg_jax("doctor", "--workdir=gs://bucket/runs/a", before=NO_STEP)
        assert done.returncode == 0 and "saved in gs://bucket/runs/a" in done.stdout, done.stderr
        assert not objects
