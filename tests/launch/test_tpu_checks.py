"""What `start` refuses before it asks for a slice."""

import http.server
import json
import sys
import threading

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


@pytest.fixture
def real_plan(launcher, checkout, program):
    command = f'PYTHONPATH="{ROOT}" exec "{sys.executable}" -m pg_jax plan "$@"'
    program(checkout / "launch/plan.sh", command)


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        (["--config.train.stepz=5"], "did you mean config.train.steps"),
        pytest.param(["--config.model.inner_width=200000000"], "too large", marks=pytest.mark.slow),
        pytest.param(["--workdir", "gs://bucket/run"], "", marks=pytest.mark.slow),
    ],
)
def test_plan_judges_the_config(launcher, real_plan, flags, refusal):
    said = attempt(launcher, ["--config.train.row_multiple=16", *flags], refusal)
    assert refusal or "It fits." in said or "the memory is not checked" in said


@pytest.mark.slow
def test_a_base_that_only_this_machine_may_read_is_refused(
    launcher, real_plan, tmp_path, monkeypatch
):
    """This machine has both a token for it and a copy of its config."""
    tokens, cache = [], tmp_path / "hub/models--some--base"

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            tokens.append(self.headers["Authorization"])
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    sizes = {"n_layer": 1, "n_embd": 8, "n_head": 1, "n_positions": 512, "vocab_size": 300}
    cached = {
        "refs/main": "0",
        "snapshots/0/config.json": json.dumps(sizes | {"model_type": "gpt2"}),
    }
    for name, text in cached.items():
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_text(text)
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        env |= {"HF_HOME": tmp_path, "HF_HUB_CACHE": cache.parent, "HF_TOKEN": "hf_made_up"}
        for name, value in env.items():
            monkeypatch.setenv(name, str(value))
        flags = ["--config=lm:lora", "--config.model.pretrained=some/base"]
        said = attempt(launcher, flags, "some/base is gated. Workers get no")
        server.shutdown()
    assert set(tokens) == {None} and "pretrained=gs://" in said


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
    program(checkout / "launch/plan.sh", f"echo 'pg-jax: {refusal.value}' >&2; exit 2")
    assert "the config is not checked" in attempt(launcher, [], "")
