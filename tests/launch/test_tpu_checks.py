"""What `start` refuses before it asks for a slice."""

import sys

import pytest

from pg_jax import UserError
from pg_jax.training.planning import slices
from tests.helpers import ROOT

WORKDIR = "--workdir=gs://bucket/run"
STORE = "--config.data.store=gs://bucket/store/"


def attempt(launcher, flags, refusal):
    said = launcher.start(train=["--config=lm:tiny", WORKDIR, *flags], status=int(bool(refusal)))
    assert refusal in said and bool(launcher.calls("create")) != bool(refusal)
    return said


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        (["--workdir=gs://bukcet/run"], "bucket of gs://bukcet/run"),
        (["--config.data.store=gs://bukcet/store"], "bucket of gs://bukcet/store"),
        (["--config.data.train=gs://bucket/a b/*.tsv, toy:pairs"], ""),
        (
            ["--config.data.train=gs://bucket/a b/x.tsv,gs://bucket/*.csv"],
            "matches gs://bucket/*.c",
        ),
        (["--config.data.monolingual", "gs://bucket/text"], "matches gs://bucket/text"),
        (["--config.model.vectors=glove.txt"], "would not have glove.txt"),
        (["--config.data.train=./configs/*.tsv"], ""),
        (["--config.data.train=*.tsv"], "would not have *.tsv"),
        (["--config.data.validation=/configs/mine.tsv"], "would not have /configs"),
        (["--config=configs/mine.py:paper"], ""),
        (["--config=../mine.py"], "would not have ../mine.py"),
        (["--config.data.train=tfds:glue/qqp"], "data prepare"),
        (["--config=lm:paper", STORE], "data prepare"),
        (["--config=lm:paper", "--config.data.train=toy:pairs"], "data prepare"),
        (["--config=lm:paper", "--config.data.train=toy:pairs", "--config.data.monolingual="], ""),
        (["--config.data.store=store"], "must be gs://"),
        (["--config.model.pretrained=/usr"], "would not have /usr"),
    ],
)
def test_the_bucket_and_the_datas_paths(launcher, checkout, flags, refusal):
    (checkout / "configs").mkdir()
    for name in ("mine.tsv", "mine.py"):
        (checkout / "configs" / name).touch()
    attempt(launcher, flags, refusal)


@pytest.mark.parametrize("held", ["store/0123/prepared.json", "run/checkpoints/1"])
def test_data_that_is_already_prepared_need_not_be_there(launcher, held):
    launcher.cloud.objects["bucket"].append(held)
    attempt(launcher, [STORE, "--config.data.train=/gone.tsv,tfds:glue/qqp"], "")


def test_checks_that_cannot_be_made_are_named_and_passed_over(launcher):
    launcher.cloud.objects["bucket"] = None
    said = attempt(launcher, [], "")
    assert "gs://bucket/run/* is not checked" in said and "the config is not checked" in said


@pytest.mark.parametrize(
    ("key", "agent", "refusal"),
    [
        ("locked", "echo 3072 SHA256:ours", ""),
        ("open", "echo 3072 SHA256:another", "Run: ssh-add"),
        ("locked", "exit 1", "Run: ssh-add"),
        ("open", "exit 2", ""),
        (None, "echo 3072 SHA256:another", "Run: ssh-keygen"),
    ],
)
def test_the_ssh_key(launcher, program, tmp_path, key, agent, refusal):
    program("ssh-add", agent)
    program("ssh-keygen", 'case $1 in -lf) echo 3072 SHA256:ours ;; *) grep -q open "$5" ;; esac')
    if key:
        (tmp_path / "home/.ssh").mkdir(parents=True)
        (tmp_path / "home/.ssh/google_compute_engine").write_text(key)
    attempt(launcher, [], refusal)


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        (["--config.train.stepz=5"], "did you mean config.train.steps"),
        pytest.param(["--workdir", "gs://bucket/run"], "", marks=pytest.mark.slow),
    ],
)
def test_the_installed_pg_jax_judges_the_config(launcher, checkout, program, flags, refusal):
    command = f'PYTHONPATH="{ROOT}" exec "{sys.executable}" -m pg_jax "$@"'
    program(checkout / ".venv/bin/pg-jax", command)
    attempt(launcher, ["--config.train.row_multiple=16", *flags], refusal)


def test_one_worker_needs_no_agent(launcher, program):
    program("ssh-add", "echo 3072 SHA256:another")
    launcher.start("--tpu=v5e-4")
    assert launcher.calls("create")


def test_data_in_a_linked_folder_is_sent(launcher, checkout, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/mine.tsv").touch()
    (checkout / "configs").symlink_to(tmp_path / "elsewhere")
    attempt(launcher, ["--config.data.train=configs/none.tsv"], "would not have")
    attempt(launcher, ["--config.data.train=configs/mine.tsv"], "")


def test_a_size_that_plan_does_not_know_is_not_refused(launcher, checkout, program):
    with pytest.raises(UserError) as refusal:
        slices.parse("v5p-384")
    program(checkout / ".venv/bin/pg-jax", f"echo '{refusal.value}' >&2; exit 2")
    assert "the config is not checked" in attempt(launcher, [], "")
