import json

import pytest

from pg_jax import cli, config
from pg_jax.saved.workdir import Workdir
from pg_jax.training.events import EventWriter
from studies.study import Study


def make_run(path, loss, **keys):
    (workdir := Workdir(path)).root.mkdir(parents=True)
    workdir.claim(config.load("lm:tiny", {key: str(value) for key, value in keys.items()}), {})
    writer = EventWriter(workdir.events, 0)
    writer.write_scalars(1, {"validation/loss": 9.0})
    writer.write_texts(2, {"samples/en": "text"})
    writer.write_scalars(2, {"validation/loss": loss})


def write_scores(file, **bleu):
    rows = [{"system": n, "choice": "first", "scores": {"bleu": b}} for n, b in bleu.items()]
    file.write_text(json.dumps({"rows": rows}))


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run("a", 1.0, seed=0)
    make_run("b", 2.0, seed=1)
    make_run("c", 4.0, **{"noise.deletion": 0.25})
    write_scores(tmp_path / "scores.json", a=10, b=14, copy=30)


def test_runs_that_differ_only_in_their_seed_are_one_column(runs, capsys):
    assert cli.main(["compare", "a", "b", "c", "--scores=scores.json"]) == 0
    usual = str(config.load("lm:tiny").noise.deletion)
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["Run", "a", "c"],
        ["Seeds", "0,1", "0"],
        ["noise.deletion", usual, "0.25"],
        ["validation/loss", "1.500", "±0.707", "4.000"],
        ["bleu", "12.000", "±2.828", "-"],
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["a", "./a"], "named twice"),
        (["a", "nowhere"], "not a work directory"),
        (["c", "--scores=scores.json"], "has no row 'first'"),
        (["a", "--scores=a/run.json"], "is not what `evaluate"),
    ],
)
def test_a_mistake_is_named(runs, capsys, flags, message):
    assert cli.main(["compare", *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_study_runs_once_for_each_seed_and_then_compares_them(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["study", str(tmp_path), str(tmp_path / "s"), "--seeds=0,2"])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for study in Study.for_each_seed("", []):
        make_run(study.folder / "lm", study.seed, seed=study.seed)
        write_scores(study.folder / "test.scores.json", lm=10 + study.seed)
    assert (tmp_path / "s/seed-2/lm").exists() and (tmp_path / "s/lm").exists()
    assert "| bleu | 11.000 ±1.414 |" in (tmp_path / "s/seeds.md").read_text()
