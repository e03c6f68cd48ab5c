import json
import subprocess

import pytest

TRAIN = ["--config=lm:paper", "--workdir=a b", '--config.x=it\'s "$HOME" `id`;*', ""]
TRAINER = """
import json, os, sys
print(json.dumps([os.environ["JAX_PLATFORMS"], *sys.argv[1:]]))
sys.exit(int(os.environ.get(f"{sys.argv[1].upper()}_STATUS", 0)))
"""
# Takes only flags that Slurm's manual lists. Like Slurm, it runs a copy of the script.
SBATCH = r"""
import argparse, json, os, re, shutil, subprocess, sys
parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in "job-name signal gres partition time".split():
    parser.add_argument(f"--{flag}")
for flag in "nodes ntasks-per-node cpus-per-task".split():
    parser.add_argument(f"--{flag}", type=int)
parser.add_argument("--requeue", action="store_true")
parser.add_argument("--open-mode", choices=["append", "truncate"])
parser.add_argument("script", nargs=argparse.REMAINDER)
flags = parser.parse_args()
assert re.fullmatch(r"(R?B?:)?[A-Z0-9]+(@\d+)?", flags.signal)
assert re.fullmatch(r"gpu(:\w+)?:\d+", flags.gres)
print(json.dumps(vars(flags)), flush=True)
os.environ.update(SLURM_JOB_ID="42", SLURM_CPUS_PER_TASK=str(flags.cpus_per_task))
subprocess.run([shutil.copy(flags.script[0], "./slurm_script"), *flags.script[1:]])
"""
SRUN = '[[ "$1 $2" =~ ^--kill-on-bad-exit=0\\ --cpus-per-task=[0-9]+$ ]] && shift 2 && exec "$@"'


@pytest.fixture
def launch(checkout, program, tmp_path):
    program("trainer", TRAINER, python=True)
    program("sbatch", SBATCH, python=True)
    program("srun", SRUN)
    program("scontrol", 'echo "\\"scontrol $*\\""')

    def run(script, *flags):
        command = [checkout / "launch" / script, *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("status", "restarts", "requeued"),
    [(0, 0, False), (1, 0, False), (75, 3, True), (75, 100, False)],
)
def test_slurm_requeues_only_a_job_that_was_stopped(
    launch, checkout, monkeypatch, status, restarts, requeued
):
    monkeypatch.setenv("TRAIN_STATUS", str(status))
    monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts))
    own = ["--nodes=2", "--gpus-per-node=h100:8", "--partition", "big one", "--cpus-per-task=9"]
    done = launch("slurm.sh", *own, "--", *TRAIN)
    job, doctor, trainer, *rest = map(json.loads, done.stdout.splitlines())
    expected = {"nodes": 2, "ntasks_per_node": 8, "gres": "gpu:h100:8", "partition": "big one"}
    assert job.items() >= (expected | {"requeue": True, "cpus_per_task": 9}).items()
    assert doctor == ["cuda", "doctor", *TRAIN] and trainer == ["cuda", "train", *TRAIN]
    assert rest == ["scontrol requeue 42"] * requeued
    assert (checkout / ".venv/extra").read_text() == "cuda\n"


@pytest.mark.parametrize(
    ("own", "status", "requeued"),
    [(["--skip-doctor"], 134, True), (["--skip-doctor"], 0, False), ([], 0, True)],
)
def test_slurms_warning_stops_the_trainers_and_requeues(launch, program, own, status, requeued):
    """In the last case it reaches the doctor, which ends well, but too late for any training."""
    program("scancel", '[ "$*" = "--signal=TERM 42" ] && kill -TERM "$(cat pid)"')
    warn = "echo $$ >pid; kill -USR1 $PPID; for _ in {1..300}; do sleep 0.1; done; exit 1"
    program("trainer", f"trap 'echo saved; exit {status}' TERM; {warn}")
    job, *rest = launch("slurm.sh", "--gpus-per-node=1", *own, "--", *TRAIN).stdout.splitlines()
    assert json.loads(job)["signal"] == "B:USR1@180"
    assert rest == ["saved", *['"scontrol requeue 42"'] * requeued]


def test_slurms_dry_run_prints_the_command_that_it_would_run(launch, checkout, tmp_path):
    printed = launch("slurm.sh", "--gpus-per-node=4", "--dry-run", "--", *TRAIN).stdout
    assert not (checkout / ".venv").exists()
    real = launch("slurm.sh", "--gpus-per-node=4", "--", *TRAIN).stdout
    assert subprocess.check_output(["bash", "-c", printed], cwd=tmp_path, text=True) == real
    assert json.loads(real.splitlines()[-1]) == ["cuda", "train", *TRAIN]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--", "--config=lm"], "Give --gpus-per-node"),
        (["--gpus-per-node=0", "--", "--config=lm"], "Give --gpus-per-node"),
        (["--gpus-per-node=2"], "after --"),
        (["--gpus-per-node=2", "--config=lm"], "Put --config=lm after --"),
        (["--gpus-per-node=2", "--", "--config=lm", "--dry-run"], "Put --dry-run before --"),
        (["--gpus-per-node=2", "--", "--skip-doctor"], "Put --skip-doctor before --"),
        (["--gpus-per-task=1"], "Leave out --gpus-per-task"),
    ],
)
def test_slurm_refuses_mistakes(launch, flags, message):
    done = launch("slurm.sh", *flags)
    assert done.returncode == 2 and message in done.stderr and not done.stdout


def test_one_gpu_machine(launch, program, checkout):
    program("nvidia-smi", "exit 9")
    done = launch("gpu.sh", *TRAIN)
    assert done.returncode == 2 and "No NVIDIA GPU" in done.stderr
    program("nvidia-smi", '[ "$1" = --list-gpus ] && echo "GPU 0"')
    commands = map(json.loads, launch("gpu.sh", *TRAIN).stdout.splitlines())
    assert list(commands) == [["cuda", "doctor", *TRAIN], ["cuda", "train", *TRAIN]]
    assert (checkout / ".venv/extra").read_text() == "cuda\n"


@pytest.mark.parametrize(
    ("script", "own"), [("gpu.sh", []), ("slurm.sh", ["--gpus-per-node=1", "--"])]
)
def test_nothing_trains_after_a_failed_doctor_unless_it_is_skipped(
    launch, program, monkeypatch, script, own
):
    program("nvidia-smi", "true")
    monkeypatch.setenv("DOCTOR_STATUS", "1")
    done = launch(script, *own, *TRAIN)
    assert json.loads(done.stdout.splitlines()[-1]) == ["cuda", "doctor", *TRAIN]
    assert done.returncode == (script == "gpu.sh")  # sbatch does not give its job's status.
    skipped = launch(script, "--skip-doctor", *own, *TRAIN).stdout
    assert json.loads(skipped.splitlines()[-1]) == ["cuda", "train", *TRAIN]
    assert '"doctor"' not in skipped
