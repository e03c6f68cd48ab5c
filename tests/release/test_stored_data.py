"""What users stored with a release opens whole, and gives the release's answers."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from pg_jax.text.folding import fold

RUNS = ["lm", "mcwgan", "residual_lstm"]


def inspect(succeed, name):
    return json.loads(succeed("inspect", name, "--format=json").out)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def losses(log):
    return [float(loss) for loss in re.findall(r"step \d+/\d+: .*?loss (-?[\d.]+)", log)]


@pytest.mark.parametrize("name", RUNS)
def test_inspect_gives_the_same_json(answers, succeed, name):
    assert inspect(succeed, name) == answers["runs"][name]["inspect"]


@pytest.mark.parametrize("case", range(6))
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


def test_a_stopped_run_resumes_from_its_store_with_the_same_losses(answers, succeed):
    run, store = answers["runs"]["mcwgan"], contents("store")
    Path("labelled.tsv").unlink()
    expected = losses("\n".join(run["log_when_resumed"]))
    assert len(expected) > 20
    assert losses(succeed(*run["command"]).err) == pytest.approx(expected, rel=0.01, abs=0.01)
    assert inspect(succeed, "mcwgan")["step"] == 330 and contents("store") == store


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


def test_a_half_done_job_ends_as_an_unbroken_one(answers, succeed):
    def without_scores(text):
        return re.sub(r'"score": [-\d.e]+(, "confidence": [\w.-]+)?', "", text)

    job = answers["jobs"]["generate"]
    assert len(Path(job["output"]).read_text()) < len(job["whole"])
    assert "Resuming after" in succeed(*job["command"], "--resume").err
    assert without_scores(Path(job["output"]).read_text()) == without_scores(job["whole"])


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
