"""The whole path on gs://, through the real client libraries and a loopback server."""

import functools
import json
from signal import SIGKILL, SIGTERM

import pytest

from tests.faults import bucket
from tests.faults.trainers import (
    STAGE_STEPS,
    Trainer,
    curves,
    for_two_hosts,
    state_sha256,
    two_hosts,
)
from tests.helpers import run_pg_jax

pytestmark = pytest.mark.slow
WORKDIR = "gs://bucket/runs/a"
QUICK_LEASE = "from pg_jax.saved import lock; lock.BEAT_SECONDS = 0.25"
CLIENT = bucket.REFUSE_TENSORFLOWS_CLIENT + QUICK_LEASE
on_bucket = functools.partial(run_pg_jax, before=CLIENT)


@pytest.fixture
def objects(monkeypatch, tmp_path):
    """Commands run in an empty folder, where a local-only call would leave a `gs:` behind."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.delenv("EPATH_USE_TF", raising=False)
    with bucket.serve() as (objects, env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        yield objects
    assert not list((tmp_path / "cwd").iterdir())


def download(objects, folder):
    for name, (content, _) in objects.items():
        if not name.endswith("/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    return folder / "runs/a"


@pytest.mark.parametrize("run", ["lm"], indirect=True)
def test_a_run_on_a_bucket_survives_faults_and_equals_a_local_one(run, objects, tmp_path):
    def start():
        return Trainer(WORKDIR, run.flags, before=CLIENT)

    start().wait_for("step 30/").end(SIGKILL, status=-SIGKILL)
    assert "runs/a/trainer.lock" in objects
    start().wait_for(f"step {STAGE_STEPS + 25}/").end(SIGTERM, status=75)
    newest = max(int(name.split("/")[3]) for name in objects if name.endswith("/metadata"))
    objects[f"runs/a/checkpoints/{newest}/checksums/metadata"] = b"{", "1"
    assert "going back to the one before" in start().end()
    assert "runs/a/trainer.lock" not in objects

    facts = json.loads(on_bucket("inspect", WORKDIR, "--format=json").stdout)
    assert facts["state_sha256"] == state_sha256(run.unbroken)
    assert facts["checkpoints"] == [104, 117, 120]
    assert curves(download(objects, tmp_path)) == curves(run.unbroken)
    objects["in.txt"] = b"My dad runs.\n", "1"
    files = "--input=gs://bucket/in.txt", "--output=gs://bucket/out.txt"
    done = on_bucket("generate", f"--model={WORKDIR}", "--raw", *files)
    local = run_pg_jax("generate", f"--model={run.unbroken}", "--raw", "My dad runs.")
    assert objects["out.txt"][0].decode() == local.stdout != "", done.stderr


def test_outputs_in_a_bucket_are_replaced_only_when_asked(objects):
    objects["out/train.tsv"] = b"mine", "1"
    split = "data", "split", "toy:translations", "--output=gs://bucket/out"
    assert "exists and is not empty" in on_bucket(*split).stderr
    assert objects["out/train.tsv"][0] == b"mine"
    done = on_bucket(*split, "--overwrite")
    assert objects["out/train.tsv"][0].startswith(b"source\ttarget"), done.stderr
    assert not [name for name in objects if "draft" in name]


@pytest.mark.parametrize("run", ["lm"], indirect=True)
def test_two_hosts_share_a_bucket_that_also_holds_their_data_and_both_save_at_one_sigterm(
    run, objects
):
    objects["data/pairs.tsv"] = (run.unbroken.parent / "pairs.tsv").read_bytes(), "1"
    flags = [*for_two_hosts(run.flags), "--config.data.train=gs://bucket/data/*.tsv"]
    flags += ["--config.train.monolingual_steps=0", "--config.data.store=gs://bucket/store"]
    with two_hosts(WORKDIR, flags, before=CLIENT) as (first, second):
        first.wait_for("step 1/")
        assert "saved step" in second.end(SIGTERM, status=75)
        assert "saved step" in first.end(status=75)
    with two_hosts(WORKDIR, flags, before=CLIENT) as (first, second):
        assert "Resuming from step" in first.end()
        second.end()
    assert "step            6\n" in on_bucket("inspect", WORKDIR).stdout


@pytest.mark.parametrize("run", ["lm"], indirect=True)
def test_a_local_run_reads_its_data_and_its_store_from_a_bucket(run, objects, tmp_path):
    objects["data/pairs.tsv"] = (run.unbroken.parent / "pairs.tsv").read_bytes(), "1"
    flags = ["--config.data.train=gs://bucket/data/*.tsv", "--config.data.store=gs://bucket/store"]
    log = Trainer(tmp_path / "run", [*run.flags, *flags], before=CLIENT).end()
    assert "Copying the token stores" in log

    # Only training needs the arrays, which take minutes to copy for a large corpus.
    for name in [name for name in objects if name.endswith(".npy")]:
        del objects[name]
    ours, local = (
        json.loads(on_bucket("inspect", workdir, "--format=json").stdout)
        for workdir in (tmp_path / "run", run.unbroken)
    )
    assert ours["state_sha256"] == local["state_sha256"] and ours["examples"] == local["examples"]
