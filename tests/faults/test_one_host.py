import random
import re
import shutil
import time
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import pytest

from pg_jax import Paraphraser, UserError
from pg_jax.saved.description import describe
from tests.faults.trainers import STAGE_STEPS, Trainer, curves, state_sha256

pytestmark = pytest.mark.slow
# Writes past this size fail, as on a full disk. Python already ignores SIGXFSZ.
SMALL_FILES = """
import resource, sys, jax
resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
# Other tests must not find a program or its bytecode cut short.
jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
sys.dont_write_bytecode = True
"""


def freeze_during_a_save(trainer, workdir):
    def saving():
        return any((workdir / "checkpoints").glob("*tmp*"))

    while trainer.process.poll() is None:
        if saving():
            trainer.process.send_signal(SIGSTOP)
            time.sleep(0.1)
            if saving():
                return trainer
            trainer.process.send_signal(SIGCONT)
        time.sleep(0.001)
    pytest.fail(trainer.log)


def test_kills_at_every_kind_of_moment_change_no_bit_and_no_curve(run, tmp_path):
    rng = random.Random(0)

    def start(until):
        return Trainer(tmp_path, run.flags).wait_for(until)

    def stop_at(step):
        log = start(f"step {step}/").end(SIGTERM, status=75)
        saved = int(re.search(r"saved step (\d+) at SIGTERM", log)[1])
        assert step <= saved == describe(str(tmp_path))["step"]

    assert "nothing to save" in start("validation: ").end(SIGTERM, status=75)
    stop_at(rng.randrange(2, 10))
    frozen = freeze_during_a_save(start(r"step \d+/"), tmp_path)
    try:
        assert "in use by another trainer" in Trainer(tmp_path, run.flags).end(status=2)
    finally:
        frozen.end(SIGKILL, status=-SIGKILL)
    start(f"step {STAGE_STEPS}/.*validation").end(SIGKILL, status=-SIGKILL)
    stop_at(STAGE_STEPS + rng.randrange(2, 10))
    start(f"step {STAGE_STEPS + rng.randrange(33, 38)}/").end(SIGKILL, status=-SIGKILL)
    assert "Resuming from step" in Trainer(tmp_path, run.flags).end()
    assert state_sha256(tmp_path) == state_sha256(run.unbroken)
    assert curves(tmp_path) == curves(run.unbroken)
    assert not list(tmp_path.rglob("*tmp*"))


@pytest.mark.parametrize("run", ["lm"], indirect=True)
def test_a_damaged_checkpoint_and_a_full_disk_lose_nothing(run, tmp_path):
    workdir = shutil.copytree(run.unbroken, tmp_path / "run")
    assert describe(str(workdir))["checkpoints"] == [104, 117, 120]
    for step, item in [(120, "params"), (117, "rest")]:
        files = [p for p in (workdir / f"checkpoints/{step}/{item}").rglob("*") if p.is_file()]
        largest = max(files, key=lambda file: file.stat().st_size)
        content = bytearray(largest.read_bytes())
        content[len(content) // 2] ^= 1
        largest.write_bytes(content[: None if step == 120 else 100])
    with pytest.raises(UserError, match="checkpoints/120 cannot be read"):
        Paraphraser.load(workdir)

    flags = [*run.flags, "--config.train.keep_checkpoints=1", "--config.train.log_every=1000"]
    log = Trainer(workdir, flags, before=SMALL_FILES).end(status=74)
    assert "Resuming from step 104" in log and len(list(workdir.glob("damaged-*"))) == 2
    assert "cannot be saved" in log and "too large" in log and "Traceback" not in log
    assert describe(str(workdir))["checkpoints"] == [104]
    Trainer(workdir, run.flags).end()
    assert state_sha256(workdir) == state_sha256(run.unbroken)
    assert curves(workdir) == curves(run.unbroken)
