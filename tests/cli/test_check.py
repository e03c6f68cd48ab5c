import itertools
import json
from pathlib import Path

import pytest

import pg_jax as package
from pg_jax.judge import checking
from tests.judges import FakeJudge

SOURCES = ["Ship it in 3 days.", "Close the café.", "Send the bill.", "Call me.", "Pay the bill."]
OUTPUTS = ["Send it in 4 days.", "Shut the café.", "Send the duck.", "", "Can you pay the bill?"]
FILES = "--source=src", "--hypothesis=hyp"


@pytest.fixture(autouse=True)
def files_and_a_judge(tmp_path, monkeypatch):
    judge = FakeJudge(lambda output: 0.3 if "duck" in output else 0.75)
    monkeypatch.setattr(checking, "_load", lambda *_: judge)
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
        *[(False, "protected text", 0), (True, None, 0.75), (False, "meaning", 0.3)],
        *[(False, "empty", 0), (True, None, 0.75)],
    ]
    assert records == [pytest.approx(r._asdict()) for r in package.check(SOURCES, OUTPUTS)]
    assert "2 of 5 passed" in err
    assert pg_jax("check", *FILES)[1].splitlines()[:2] == [
        "failed\t0.0000\tprotected text",
        "passed\t0.7500\t",
    ]


def test_the_flags_move_the_bar(pg_jax):
    assert reasons(pg_jax, "--min-confidence=0.9")[1:3] == ["meaning", "meaning"]
    assert reasons(pg_jax, "--min-confidence=0.2")[1:3] == [None, None]
    # Where no judge decides, the word lists do.
    skipped = reasons(pg_jax, "--skip-checks=protected-text,meaning")
    assert skipped == [None] * 3 + ["empty", "question"]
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


@pytest.mark.parametrize(
    ("source", "output", "reason"),
    [
        ("The key is not found.", "The key is missing.", None),
        ("It takes 14 days.", "It takes two weeks.", None),
        ("It takes 14 days.", "It takes 2 weeks.", None),
        ("Sales rose 12 percent.", "Sales were up 12%.", None),
        ("It seats 1,000 people.", "It holds 1000 people.", None),
        ("It takes 14 days.", "You must wait 15 days.", "protected text"),
        ("It costs $4.50.", "The thing costs $5.40.", "protected text"),
        ("Meet me at 7.", "See me at 7:00.", None),
        ("We sold 0.5 of it.", "We sold 50% of it.", None),
        ("It is -5 degrees.", "It is minus 5 degrees.", None),
        ("It is -5 degrees.", "Now it is 5 degrees.", "protected text"),
        ("Pay $418 by May.", "By May, $481 is due.", "protected text"),
        ("Pay $5 now.", "Hand over €5 now.", "protected text"),
        ("It takes 3-5 days.", "You must wait 3 to 5 days.", None),
        ("It takes 3-5 days.", "You must wait 3-6 days.", "protected text"),
        ("It took 18 months.", "It lasted 1 year and 6 months.", None),
        ("It cost $5 million.", "The price was $5 billion.", "protected text"),
        ("COVID-19-related deaths rose.", "Deaths from COVID-19 rose.", None),
        ("She once owned it.", "She had had it before.", None),
        ("Wait at least 3 days.", "You must wait 3 days.", "bound"),
        ("Take the A320.", "Fly on an A330.", "protected text"),
        ("Hello, {name}.", "Hi, {user}.", "protected text"),
        ("Run `make all` first.", "First run `make`.", "protected text"),
        ("See https://a.example/b.", "Look at https://a.example/c.", "protected text"),
    ],
)
def test_beside_a_judge_only_a_certain_fault_fails(source, output, reason):
    assert next(package.check([source], [output])).reason == reason


def test_an_error_names_the_argument_in_python_and_the_flag_in_a_shell(pg_jax):
    with pytest.raises(package.UserError, match=r"^skip_checks cannot skip '--a-b'"):
        package.check([], [], skip_checks="--a-b")
    assert "pg-jax: --skip-checks cannot" in pg_jax("check", *FILES, "--skip-checks=a")[2]


def test_python_streams_and_gives_all_that_precedes_a_mistake():
    assert next(package.check(itertools.repeat("Close it."), itertools.repeat("Shut it."))).passed
    results = package.check(["Close it.", "Go."], ["Shut it."])
    assert next(results).passed
    with pytest.raises(package.UserError, match="Pair 2 has no hypothesis"):
        next(results)


def test_score_gains_a_column_only_when_asked(pg_jax):
    report = json.loads(pg_jax("score", *FILES, "--judge", "--format=json")[1])
    ours, copied = (row["scores"]["confidence"] for row in report["rows"])
    assert (ours, copied) == pytest.approx(((2 * 0.75 + 0.3) / 5, 0.75))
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
