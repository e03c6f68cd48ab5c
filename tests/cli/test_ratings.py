"""Sheets out and back in. The ratings here are made up by the tests."""

import csv
import json

import pytest

from tests.cli.test_score import lines

RISKY = ["=1+1", "+49 30 1234", "-2 degrees", "@SUM(A1)", "1/2", "TRUE", "#N/A"]
RISKY += ["Mar 5", "1e5", "5 March 2020", "3. Mai", "9:30 pm", "2020-03-05T10:00Z", "3月5日"]
SAFE = ["May I have 5?", "March", "True story", "Room 5"]


@pytest.fixture
def export(pg_jax, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("input", "alpha", "beta"):
        (tmp_path / name).write_text(lines(f'{name[-2]} "é", {i}' for i in range(50)))
    flags = "--source=input", "--hypothesis=alpha", "--hypothesis=beta", "--output=study"
    return lambda *more: pg_jax("ratings", "export", *flags, "--raters=2", *more)


def sheet(rater):
    with open(f"study/sheets/rater-{rater}.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill(rater, rate, encoding="utf-8", delimiter=","):
    """`rate` takes whether an output is alpha's, and its number."""
    header, *rows = sheet(rater)
    rows = [[*row[:3], *rate(row[2][0] == "h", int(row[2].split()[-1]))] for row in sorted(rows)]
    with open(f"study/sheets/rater-{rater}.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])


def test_sheets_are_blind_shuffled_and_never_overwritten(export):
    assert export()[0] == 0
    first, second = ([row[2] for row in sheet(rater)[1:]] for rater in (1, 2))
    assert sorted(first) == sorted(second) and first != second and len(set(first)) == 100
    assert 15 < sum(text[0] == "h" for text in first[::2]) < 35
    assert "alpha" not in str(sheet(1))
    status, _, err = export("--seed=1")
    assert status == 2 and "already has sheets" in err


def test_a_sentence_like_a_formula_stays_text(export, tmp_path):
    for name in ("input", "alpha", "beta"):
        (tmp_path / name).write_text(lines(RISKY + SAFE))
    export()
    cells = {cell for row in sheet(1)[1:] for cell in row[1:3]}
    assert cells == {*SAFE, *(f"'{text}" for text in RISKY)}


@pytest.mark.parametrize("saved_as", [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_means_and_kappa_match_a_worked_example(export, pg_jax, saved_as):
    """Of 50, both raters say 4 for 20 and 1 for 15, and differ on 5 and on 10: kappa is 0.4."""
    export("--scale=4")
    fill(1, lambda alpha, i: (4 if i < 25 else 1, 3) if alpha else (1, ""), *saved_as)
    fill(2, lambda alpha, i: (4 if 5 <= i < 35 else 1, "3.0") if alpha else (2, ""), *saved_as)
    _, out, err = pg_jax("ratings", "report", "study", "--format=json")
    report = json.loads(out)
    relevance, fluency = report["systems"]["alpha"].values()
    assert (relevance["mean"], relevance["kappa"]) == pytest.approx((2.65, 0.4))
    assert relevance["interval"] == pytest.approx([2.65 - 0.35, 2.65 + 0.35], abs=0.06)
    assert (fluency["mean"], fluency["kappa"]) == (3, None)
    (test,) = report["comparisons"]
    assert test["difference"] == pytest.approx(1.15) and test["p_value"] < 0.01
    assert "100 of the 400 ratings are not there" in err
    assert "2.65 ±0.3" in pg_jax("ratings", "report", "study")[1]


@pytest.mark.parametrize("rating", ["5", "0", "2.5", "good"])
def test_a_rating_off_the_scale_is_refused_with_its_line(export, pg_jax, rating):
    export("--scale=4")
    fill(2, lambda alpha, i: (1, rating if alpha and i == 7 else 1))
    line = 1 + [row[4] for row in sheet(2)].index(rating)
    status, _, err = pg_jax("ratings", "report", "study")
    assert status == 2 and f"rater-2.csv:{line}: fluency is '{rating}'" in err


def test_joined_sheets_give_the_same_report(export, pg_jax, tmp_path):
    export()
    for rater in (1, 2):
        fill(rater, lambda alpha, i, rater=rater: (1 + i % 5, rater), "utf-8-sig")
    (tmp_path / "all.csv").write_bytes(b"".join(p.read_bytes() for p in tmp_path.rglob("rater*")))
    joined = pg_jax("ratings", "report", "study", "all.csv")
    assert joined[0] == 0 and joined == pg_jax("ratings", "report", "study")


def test_a_sheet_given_twice_or_from_another_export_is_refused(export, pg_jax):
    export()
    export("--output=other", "--hypothesis=input")
    fill(1, lambda *_: (1, 1))
    filled = "study/sheets/rater-1.csv"
    assert "Give it once" in pg_jax("ratings", "report", "study", filled, filled)[2]
    assert "not in this export's key" in pg_jax("ratings", "report", "other", filled)[2]
