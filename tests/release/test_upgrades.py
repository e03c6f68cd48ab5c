"""Configs may gain keys and change values, and released runs still resume as they were."""

import json
import shutil
from pathlib import Path

import pytest

from pg_jax import config, methods
from pg_jax.nn import precision
from tests.helpers import ROOT

RELEASED = json.loads((ROOT / "tests/release/509a4a2/configs.json").read_text())
# Keys that were added since, with the values that turn them off where that is not 0 or empty.
OFF = {"train.sample_sentences": 24, "model.tied_output": True, "model.rotary_scaling": 1}
OFF |= {"loss.adversarial_weight": 1, "critic.hardest_of": 1, "loss.reconstruction_share": 1}
OFF |= {"decode.pattern_scale": 1}


@pytest.mark.parametrize("name", RELEASED)
def test_a_stored_config_keeps_its_values_and_has_every_later_key_off(name):
    methods.validate(opened := config.from_stored(RELEASED[name]))
    stored = config.flatten(config.Config(RELEASED[name]))
    for key, value in config.flatten(opened).items():
        assert value == (OFF | stored)[key] if key in OFF | stored else not value, key


@pytest.fixture
def change_shipped(monkeypatch, tmp_path):
    """As a later release would: residual_lstm:tiny gets another optimiser and learning rate."""

    def change(rate):
        folder = shutil.copytree(ROOT / "configs", tmp_path / f"configs-{rate}")
        file, line = folder / "residual_lstm.py", "    config.train.update(steps=600"
        more = f"    config.optimizer.update(name='adamw', learning_rate={rate})\n"
        file.write_text(file.read_text().replace(line, more + line))
        monkeypatch.setattr(config, "_SHIPPED", folder)
        assert config.load("residual_lstm:tiny").optimizer.learning_rate == rate

    return change


def optimizer_of(name):
    return json.loads(Path(name, "run.json").read_text())["config"]["optimizer"]


@pytest.mark.parametrize("spec", ["residual_lstm:tiny", "mine.py"])
def test_a_released_run_keeps_its_values_when_its_shipped_config_changes(
    answers, succeed, change_shipped, spec
):
    Path("mine.py").write_text(
        "from pg_jax import config\nget_config = lambda: config.load('residual_lstm:tiny')"
    )
    command = [*answers["runs"]["residual_lstm"]["command"], f"--config={spec}"]
    before = optimizer_of("residual_lstm") | {"options": ""}
    change_shipped(0.123)
    log = succeed(*command, "--config.train.steps=402").err
    assert "config.optimizer.name='muon'" in log
    assert "Resuming from step 400" in log and optimizer_of("residual_lstm") == before
    assert "already at step 402" in succeed(*command, "--config.train.steps=402").err


def test_a_new_run_keeps_the_values_of_its_own_day(answers, succeed, refusal, change_shipped):
    command = [*answers["runs"]["residual_lstm"]["command"], "--workdir=new"]
    change_shipped(0.002)
    succeed(*command, "--config.train.steps=1")
    change_shipped(0.003)
    succeed(*command, "--config.train.steps=2")
    assert optimizer_of("new")["learning_rate"] == 0.002
    assert "config.optimizer.name='adamw', not 'muon'" in refusal(
        *command, "--config.optimizer.name=muon"
    )


def test_a_resumed_run_takes_what_its_file_now_sets_and_refuses_another_config(
    answers, succeed, refusal
):
    def with_rate(rate):
        lines = ["c = config.load('residual_lstm:tiny').as_configdict()", "get_config = lambda: c"]
        lines = ["from pg_jax import config", *lines, f"c.optimizer.learning_rate = {rate}"]
        Path("mine.py").write_text("\n".join(lines))
        return *answers["runs"]["residual_lstm"]["command"], "--config=mine.py", "--workdir=new"

    succeed(*with_rate(0.002), "--config.train.steps=1", "--config.optimizer.clip_norm=2")
    succeed(*with_rate(0.003), "--config.train.steps=2")
    assert [optimizer_of("new")[key] for key in ("learning_rate", "clip_norm")] == [0.003, 2]
    assert "was trained with" in refusal(*with_rate(0.003), "--config=residual_lstm:small")


def test_a_released_runs_copy_of_its_judge_serves_only_under_that_name(answers, succeed):
    def scores():
        flags = "--model=lm", "--format=jsonl", "--n=2", "--beams=4", "My dad buys a boat again."
        return json.loads(succeed("generate", *flags).out)["paraphrases"]

    train, with_copy = answers["runs"]["lm"]["command"], scores()
    other = shutil.copytree("lm/judge", "other")
    settings = json.loads(Path(other, "config.json").read_text())
    swapped = {"id2label": {"0": "entailment", "1": "contradiction"}}
    Path(other, "config.json").write_text(json.dumps(settings | swapped))
    succeed(*train, "--config.decode.judge=other")
    assert scores() != with_copy
    succeed(*train)
    assert scores() == with_copy


def test_a_resumed_run_keeps_its_precision_on_another_processor(answers, succeed, monkeypatch):
    def train(name, steps, features):
        monkeypatch.setattr(precision, "cpu_features", lambda: frozenset(features.split()))
        flags = (
            f"--workdir={name}",
            f"--config.train.steps={steps}",
            "--config.train.precision=auto",
        )
        succeed(*answers["runs"]["residual_lstm"]["command"], *flags)
        return json.loads(Path(name, "run.json").read_text())["config"]["train"]["precision"]

    assert [train("new", 1, "amx_bf16"), train("new", 2, "avx2")] == ["bfloat16"] * 2
    record = Path("residual_lstm/run.json")  # The release saved "auto", and never used AMX.
    record.write_text(record.read_text().replace('"float32"', '"auto"'))
    assert train("residual_lstm", 402, "amx_bf16") == "float32"


def test_a_resumed_job_keeps_its_precision(answers, succeed, refusal):
    job = *answers["jobs"]["generate"]["command"], "--resume"
    assert "precision='float32', not 'int8'" in refusal(*job, "--precision=int8")
    Path("few.txt").write_text("My dad runs.\n")
    new = *job, "--input=few.txt", "--output=new.jsonl"
    succeed(*new, "--precision=bfloat16")
    Path("few.txt").write_text("My dad runs.\nMy dad runs.\n")
    succeed(*new, "--batch-size=2")
    first, second = Path("new.jsonl").read_text().splitlines()
    assert first == second
    assert "is for lm" in refusal("generate", "--model=mcwgan", "--precision=int8", "Hi.")
