"""What users stored with a release opens whole, and gives the release's answers."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from pg_jax import config, methods
from pg_jax.parallel import sharding
from pg_jax.saved import checkpoints
from pg_jax.saved.workdir import Workdir
from pg_jax.text.folding import fold
from pg_jax.training import first_state
from tests.saved.bases import logits, warm_model

FIRST, THIRD = "509a4a2", "71acdda"


def cases(first, third):
    return [(FIRST, case) for case in first] + [(THIRD, case) for case in third]


def inspect(succeed, name):
    return json.loads(succeed("inspect", name, "--format=json").out)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def losses(log):
    return [float(loss) for loss in re.findall(r"step \d+/\d+: .*?loss (-?[\d.]+)", log)]


@pytest.mark.parametrize(
    ("release", "name"), cases(["lm", "mcwgan", "residual_lstm"], ["lora", "gan"])
)
def test_inspect_gives_the_same_json(answers, succeed, name):
    assert inspect(succeed, name) == answers["runs"][name]["inspect"]


@pytest.mark.parametrize(("release", "name"), cases([], ["merged", "adapter"]))
def test_an_export_opens_whole(answers, succeed, name):
    ours, theirs = inspect(succeed, name), answers["exports"][name]
    stored, expected = (config.flatten(config.Config(x.pop("config"))) for x in (ours, theirs))
    del stored["model.pretrained"], expected["model.pretrained"]
    assert ours == theirs and {key: stored[key] for key in expected} == expected


@pytest.mark.parametrize("release", [THIRD])
def test_a_run_exports_the_same_weights_again(answers, succeed):
    flags = {
        "merged": "--dtype=bfloat16",
        "adapter": "--adapter-only",
        "hf": "--format=huggingface",
    }
    for name, flag in flags.items():
        succeed("export", "--model=lora", f"--output=new-{name}", flag)
        ours, theirs = (load_file(*Path(f).glob("*.safetensors")) for f in (f"new-{name}", name))
        assert ours.keys() == theirs.keys()
        for key, array in theirs.items():
            rounding = 2**-7 if name == "merged" else 1e-5
            np.testing.assert_allclose(*np.float32([ours[key], array]), rounding, 1e-6, err_msg=key)


@pytest.mark.parametrize("release", [THIRD])
def test_an_export_for_transformers_serves_as_a_base_and_is_the_same_model(answers):
    lm, params = warm_model(Path("hf"), {"data.max_tokens": "48"})
    record = answers["generated"][0]["records"][2]  # Its output is whole characters.
    source, output = lm.tokenizer.encode([record["text"], record["paraphrases"][0]["text"]])
    prompt = lm.tokenizer.opening("en") + source + lm.tokenizer.turn("en")
    found = logits(lm, params, prompt + output)[len(prompt) - 1 : -1].copy()
    found[:, lm.tokenizer.never_generated] = -np.inf
    assert found.argmax(axis=1).tolist() == output


@pytest.mark.parametrize(("release", "case"), cases(range(6), range(4)))
def test_models_give_the_same_outputs_and_scores(answers, succeed, case):
    model, flags, expected = answers["generated"][case].values()
    texts, before = [record["text"] for record in expected], contents(".")
    output = succeed("generate", f"--model={model}", "--format=jsonl", *flags, *texts).out
    for ours, theirs in zip(map(json.loads, output.splitlines()), expected, strict=True):
        assert theirs["paraphrases"]
        assert [{"text": p["text"], "score": p["score"]} for p in ours["paraphrases"]] == [
            {"text": output["text"], "score": pytest.approx(output["score"], abs=2e-3)}
            for output in theirs["paraphrases"]
        ]
    assert contents(".") == before


@pytest.mark.parametrize(("release", "name"), cases(["lm"], ["gan", "lora"]))
def test_a_trainer_restores_every_bit_of_the_weights_and_the_optimisers(answers, name):
    workdir = Workdir(name)
    method = methods.build(workdir.config(), workdir.tokenizer())
    placed = sharding.state_shardings(method.state_shapes, sharding.local_mesh())
    state = first_state.restore(workdir.checkpoints, method, placed, seed=0)
    assert checkpoints.digest(state) == answers["runs"][name]["inspect"]["state_sha256"]


@pytest.mark.parametrize(("release", "name"), cases(["mcwgan"], ["gan", "lora"]))
def test_a_stopped_run_resumes_from_its_store_with_the_same_losses(answers, succeed, name):
    run, store = answers["runs"][name], contents("store")
    Path("labelled.tsv").unlink(missing_ok=True)
    expected = losses("\n".join(run["log_when_resumed"]))
    assert len(expected) > 10
    close = 0.06 if name == "lora" else 0.01  # Packed rows give it other batches than it had.
    assert losses(succeed(*run["command"]).err) == pytest.approx(expected, rel=close, abs=0.01)
    assert inspect(succeed, name)["step"] == sum(run["inspect"]["stages"].values())
    assert contents("store") == store


@pytest.mark.parametrize("name", ["lm", "residual_lstm"])
def test_a_finished_run_is_left_alone_and_then_trains_on(answers, succeed, name):
    run, before = answers["runs"][name], contents(".")
    step = run["inspect"]["step"]
    assert f"already at step {step}" in succeed(*run["command"]).err
    assert contents(".") == before
    assert f"from step {step}" in succeed(*run["command"], f"--config.train.steps={step + 2}").err
    assert inspect(succeed, name)["checkpoints"] == [step + 2]


def test_a_new_run_finds_its_data_in_the_shared_store(answers, succeed):
    shutil.rmtree("residual_lstm")
    store = contents("store")
    log = succeed(*answers["runs"]["residual_lstm"]["command"], "--config.train.steps=1").err
    assert "Using the data prepared in" in log and contents("store") == store


@pytest.mark.parametrize("release", [FIRST, THIRD])
def test_a_half_done_job_ends_as_an_unbroken_one(answers, succeed):
    def without_scores(text):
        return re.sub(r'"score": [-\d.e]+(, "confidence": [\w.-]+)?', "", text)

    job = answers["jobs"]["generate"]
    assert len(Path(job["output"]).read_text()) < len(job["whole"])
    assert "Resuming after" in succeed(*job["command"], "--resume").err
    assert without_scores(Path(job["output"]).read_text()) == without_scores(job["whole"])


@pytest.mark.parametrize("release", [FIRST, THIRD])
def test_a_half_done_augment_ends_with_no_more_shared_paraphrases(answers, succeed):
    job = answers["jobs"]["augment"]
    done = json.loads(Path(f"{job['output']}.progress").read_text())["inputs"]
    header, *lines = job["whole"].splitlines()
    expected, owners = [header], {}
    for line, (text, _, row, rank) in zip(lines, csv.reader(lines), strict=True):
        if rank == "0":
            source = text
        if owners.setdefault(fold(text), source) == source or rank == "0" or int(row) <= done:
            expected.append(line)
    assert "Resuming after" in succeed(*job["command"], "--resume").err
    assert Path(job["output"]).read_text().splitlines() == expected


def test_a_rating_study_gives_the_same_report(answers, succeed):
    def split(text):
        """The release's intervals and p-values were too small for so few inputs."""
        doubts = []

        def without_doubt(fields):
            if "interval" in fields:
                low, high = fields.pop("interval")
                doubts.append(high - low)
            if "p_value" in fields:
                doubts.append(fields.pop("p_value"))
            return fields

        rest = json.loads(text, object_hook=without_doubt, parse_float=lambda x: round(float(x), 9))
        return rest, doubts

    ours, our_doubts = split(succeed("ratings", "report", "ratings", "--format=json").out)
    theirs, their_doubts = split(json.dumps(answers["ratings"]))
    assert ours == theirs
    assert all(now >= then for now, then in zip(our_doubts, their_doubts, strict=True))
