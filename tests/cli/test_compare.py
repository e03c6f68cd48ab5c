import json
from pathlib import Path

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
        (["a", "nowhere"], "not a work directory"),
        (["c", "--scores=scores.json"], "has no row 'first'"),
        (["a", "--scores=a/run.json"], "is not what `evaluate"),
    ],
)
def test_a_mistake_is_named(runs, capsys, flags, message):
    assert cli.main(["compare", *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "[" * 100_000,
        '{"rows": [{"choice": "first", "system": "a", "scores": {"bleu": %s}}]}'
        % ("[" * 500 + "]" * 500),
        '{"rows": [{"choice": "first", "system": "a", "scores": {"bleu": "high"}}]}',
        '{"rows": [{"choice": "first", "system": 7, "scores": {}}]}',
    ],
    ids=range(4),
)
def test_json_of_another_shape_is_refused(runs, capsys, content):
    Path("scores.json").write_text(content)
    assert cli.main(["compare", "a", "--scores=scores.json"]) == 2
    assert "is not what `evaluate" in capsys.readouterr().err


@pytest.mark.parametrize("depth", [500, 100_000])
def test_a_record_that_is_nested_deeply_is_called_damaged(runs, capsys, depth):
    record = Path("a/run.json")
    record.write_text(record.read_text().replace('"lm"', "[" * depth + "]" * depth))
    assert cli.main(["compare", "a"]) == 2 and "is damaged" in capsys.readouterr().err


def table_of(capsys, *flags):
    assert cli.main(["compare", *flags]) == 0
    return [line.split() for line in capsys.readouterr().out.splitlines()]


def test_a_run_counts_once_under_all_its_names(runs, capsys):
    Path("latest").symlink_to("a")
    found = table_of(capsys, "latest", "b", "a", "./b", "--scores=scores.json")
    assert found[1:] == table_of(capsys, "a", "b", "--scores=scores.json")[1:]
    assert found[1] == ["Seeds", "0,1"]


def test_a_run_in_a_path_with_brackets_has_its_figures(runs, capsys):
    Path("c").rename("lr=[1e-3]")
    assert ["validation/loss", "4.000"] in table_of(capsys, "lr=[1e-3]")


def test_a_key_that_changed_on_resuming_sets_a_run_apart(runs, capsys):
    def resume(name, step, rate):
        keys = {"optimizer.learning_rate": str(rate), "train.log_every": "7"}
        run = Workdir(name)
        run.update_config(config.load("lm:tiny", keys | {"seed": str(run.config().seed)}), step)
        return [(e["value"], e["until"]) for e in run.earlier_values() if "rate" in e["key"]]

    assert resume("a", 0, 0.5) == []
    assert resume("b", 0, 0.1) == []
    assert resume("b", 40, 0.2) == [(0.1, 40)]
    assert resume("b", 40, 0.1) == []  # No checkpoint was saved with 0.2.
    assert resume("b", 40, 0.3) == [(0.1, 40)]
    assert resume("b", 80, 0.4) == [(0.1, 40), (0.3, 80)]
    assert resume("b", 60, 0.5) == [(0.1, 40), (0.3, 60)]  # It went back to an older checkpoint.
    assert table_of(capsys, "a", "b")[:4] == [
        ["Run", "a", "b"],
        ["Seeds", "0", "1"],
        ["optimizer.learning_rate", "until", "step", "40", "-", "0.1"],
        ["optimizer.learning_rate", "until", "step", "60", "-", "0.3"],
    ]


def test_a_study_runs_once_for_each_seed_and_then_compares_them(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["study", str(tmp_path), str(tmp_path / "s"), "--seeds=0,2"])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for study in Study.for_each_seed("", []):
        make_run(study.folder / "lm", study.seed, seed=study.seed)
        write_scores(study.folder / "test.scores.json", lm=10 + study.seed)
    assert (tmp_path / "s/seed-2/lm").exists() and (tmp_path / "s/lm").exists()
    assert "| bleu | 11.000 ±1.414 |" in (tmp_path / "s/seeds.md").read_text()
