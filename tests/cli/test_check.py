import itertools
import json
from pathlib import Path

import pytest

import pg_jax as package
from pg_jax.judge import checking
from pg_jax.judge.judge import Verdict

SOURCES = ["Ship it on monday.", "Close the café.", "Send the bill.", "Call me.", "Pay the bill."]
OUTPUTS = ["Send it on tuesday.", "Shut the café.", "Send the duck.", "", "Can you pay the bill?"]
FILES = "--source=src", "--hypothesis=hyp"


@pytest.fixture(autouse=True)
def files_and_a_judge(tmp_path, monkeypatch):
    class DoubtsDucks:
        def verdicts(self, pairs, batch_size, language):
            return [Verdict(0.99, 0.3 if "duck" in output else 0.8) for _, output in pairs]

    monkeypatch.setattr(checking, "_load", lambda *_: DoubtsDucks())
    monkeypatch.chdir(tmp_path)
    Path("src").write_text("\n".join(SOURCES))
    Path("hyp").write_text("\n".join(OUTPUTS))


def reasons(pg_jax, *flags):
    status, out, _ = pg_jax("check", *FILES, "--format=jsonl", *flags)
    assert status == 0
    return [json.loads(line)["reason"] for line in out.splitlines()]


def test_each_line_gets_a_record_and_python_gives_the_same(pg_jax):
    _, out, err = pg_jax("check", *FILES, "--format=jsonl")
    records = list(map(json.loads, out.splitlines()))
    assert [(r["passed"], r["reason"], r["confidence"]) for r in records] == [
        *[(False, "date", 0), (True, None, 0.8), (False, "meaning", 0.3)],
        *[(False, "empty", 0), (False, "question", 0)],
    ]
    assert records == [result._asdict() for result in package.check(SOURCES, OUTPUTS)]
    assert "1 of 5 passed" in err
    assert pg_jax("check", *FILES)[1].splitlines()[:2] == [
        "failed\t0.0000\tdate",
        "passed\t0.8000\t",
    ]


def test_the_flags_move_the_bar(pg_jax):
    assert reasons(pg_jax, "--min-confidence=0.9")[1:3] == ["meaning", "meaning"]
    assert reasons(pg_jax, "--min-confidence=0.3")[1:3] == [None, None]
    assert reasons(pg_jax, "--skip-checks=question,date,meaning") == [None] * 3 + ["empty", None]
    assert reasons(pg_jax, "--judge=", "--keep=close")[1:3] == ["protected text", None]


def test_files_as_people_save_them_and_several_outputs_an_input(pg_jax):
    expected = reasons(pg_jax)
    Path("src").write_text("\r\n".join([*SOURCES, "", ""]), "utf-16")
    Path("hyp").write_text("\r\n".join([*OUTPUTS, "", "", ""]), "utf-8-sig")
    assert reasons(pg_jax) == expected
    Path("hyp").write_text("".join(f"{output}\n" * 2 for output in OUTPUTS))
    assert reasons(pg_jax, "--n=2") == [reason for reason in expected for _ in range(2)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--n=2", "src:3: hyp ends before this line"),
        ("--source=none", "There is no file none"),
        ("--skip-checks=questions", "did you mean 'question'"),
        ("--min-confidence=90", "at most 1"),
        ("--min-confidence=0.9 --judge=", "needs a judge"),
        ("--min-confidence=0.9 --skip-checks=meaning", "Leave it out"),
        ("--keep=bill --skip-checks=protected-text", "--keep needs"),
    ],
)
def test_a_mistake_is_named_before_any_record(pg_jax, flags, message):
    status, out, err = pg_jax("check", *FILES, *flags.split())
    assert (status, out) == (2, "") and message in err


def test_python_streams_and_gives_all_that_precedes_a_mistake():
    assert next(package.check(itertools.repeat("Close it."), itertools.repeat("Shut it."))).passed
    results = package.check(["Close it.", "Go."], ["Shut it."])
    assert next(results).passed
    with pytest.raises(package.UserError, match="Pair 2 has no hypothesis"):
        next(results)


def test_score_gains_a_column_only_when_asked(pg_jax):
    report = json.loads(pg_jax("score", *FILES, "--judge", "--format=json")[1])
    ours, copied = (row["scores"]["confidence"] for row in report["rows"])
    assert (ours, copied) == pytest.approx(((0.8 + 0.3) / 5, 0.8))
    assert "Confidence" in pg_jax("score", *FILES, "--judge")[1]
    assert "Confidence" not in pg_jax("score", *FILES)[1]


def test_a_job_resumes_only_with_the_checks_that_it_began_with(pg_jax, tiny_run):
    job = "generate", f"--model={tiny_run}", "--output=out", "4071"
    assert pg_jax(*job, "--skip-checks=question,name")[0] == 0
    assert pg_jax(*job, "--resume", "--skip-checks=name", "--skip-checks=Question")[0] == 0
    status, _, err = pg_jax(*job, "--resume")
    assert status == 2 and "skip_checks='name,question'" in err
    status, _, err = pg_jax(*job, "--overwrite", "--min-confidence=0.9")
    assert status == 2 and "needs a judge" in err
