import json
import shutil
from signal import SIGKILL, SIGTERM

import pytest

from tests.faults.trainers import (
    STAGE_STEPS,
    Trainer,
    curves,
    for_two_hosts,
    two_hosts,
)
from tests.helpers import run_pg_jax

pytestmark = pytest.mark.slow


def assert_close(ours, theirs):
    """Rounding grows as a run goes on, a GAN's most of all, so compare each stage's start."""
    assert {t: [s for s, _ in c] for t, c in ours.items()} == {
        t: [s for s, _ in c] for t, c in theirs.items()
    }
    for tag in ("train/loss", "validation/loss"):
        early = [[v for step, v in c[tag] if step <= STAGE_STEPS + 3] for c in (ours, theirs)]
        assert early[0] == pytest.approx(early[1], rel=2e-3)


@pytest.mark.parametrize("run", ["lm"], indirect=True)
def test_two_hosts_resume_after_one_is_killed_and_equal_one_host(run, tmp_path):
    flags, workdir = for_two_hosts(run.flags), tmp_path / "two"
    lm = "--config=lm:tiny" in flags
    with two_hosts(workdir, flags, devices=1 + lm) as hosts:
        hosts[0].wait_for("step 5/")
        victim, other = hosts if lm else hosts[::-1]
        victim.end(SIGKILL, status=-SIGKILL)
        other.end(status=None, within=150)
        assert "train: " in hosts[0].log and "train: " not in hosts[1].log
    with two_hosts(workdir, flags, devices=1 + lm) as hosts:
        log = hosts[0].end()
        assert "Resuming from step" in log and f"on {2 + 2 * lm} x cpu" in log
        hosts[1].end()
    assert len(list((workdir / "events").iterdir())) == 3  # The hparams, and one for each start.
    Trainer(tmp_path / "one", flags, devices=2 + 2 * lm).end()
    assert_close(curves(workdir), curves(tmp_path / "one"))


def test_save_on_8_devices_resume_on_2_and_generate_on_1(run, tmp_path):
    flags = [*run.flags, "--config.train.sharding=fully_sharded"]
    first = Trainer(tmp_path, flags, devices=8).wait_for("step 5/").end(SIGTERM, status=75)
    second = Trainer(tmp_path, flags, devices=2).end()
    assert "on 8 x cpu" in first and "on 2 x cpu" in second and "Resuming from step" in second
    assert_close(curves(tmp_path), curves(run.unbroken))
    done = run_pg_jax("generate", f"--model={tmp_path}", "--raw", "--format=jsonl", "My dad runs.")
    assert len(json.loads(done.stdout)["paraphrases"]) == 3


@pytest.mark.parametrize("run", ["lm"], indirect=True)
def test_a_mistake_that_one_host_finds_stops_both_with_its_message(run, tmp_path):
    workdir = shutil.copytree(run.unbroken, tmp_path / "run")
    for both, second, message in [
        (["--config.seed=1"], [], "trained with config.seed=0, not 1"),
        (["--config.data.train=absent.tsv"], [], "No file matches"),
        ([], ["--config.train.steps=99"], "different configs"),
        ([], [f"--workdir={tmp_path}/elsewhere"], "Not every host sees"),
    ]:
        with two_hosts(workdir, [*run.flags, *both], second) as hosts:
            assert all(message in host.end(status=2) for host in hosts)
