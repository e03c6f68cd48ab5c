import gzip
import json
import sys

import pytest
import sacrebleu

from pg_jax import config, methods
from pg_jax.data import readers, toy
from pg_jax.evaluation.systems import COPY
from pg_jax.saved.description import describe
from studies import an_and_liu, coco, curves, leak_free, quora, reports
from studies.adversarial import arms
from studies.study import Study, System

CASES = [pair[:2] for pair in toy.pairs(60, seed=1) if pair.label == "1"]


def body(section):
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("|")][2:]


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "data", tmp_path)


@pytest.mark.parametrize("scale", [0.0001, 1, 20])
def test_every_system_has_a_valid_config_at_any_scale(tmp_path, scale):
    study = Study(tmp_path, tmp_path, scale)
    systems = [*an_and_liu.systems(study, "a.tsv", "b.tsv", 80).values(), arms.generator(study)]
    systems += arms.long_warm_up(study), *arms.long_finalists(study).values()
    for system in [*systems, *arms.trials(study).values(), *arms.finalists(study).values()]:
        methods.validate(config.load(system.config, {k: str(v) for k, v in system.keys.items()}))


def test_a_missing_file_is_named_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["coco", str(tmp_path), str(tmp_path / "new")])
    with pytest.raises(SystemExit, match="2"):
        coco.main()
    assert "lacks coco/captions.tsv.gz" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_a_curve_is_judged_by_the_last_quarter_of_its_stage():
    curve = {100: 9.0, 200: 5.0, 400: 3.0, 500: 1.0}
    assert curves.late_fall(curve, end=400) == pytest.approx(1 - 3 / 4)
    assert curves.late_fall({400: 3.0}, end=400) is None


def test_only_cases_within_twenty_words_and_marks_are_kept():
    fits, over = "word " * 19 + "?", "word " * 19 + "isn't"
    assert an_and_liu.short([(fits, fits), (fits, over), (over, fits)]) == [(fits, fits)]


def test_captions_are_split_by_image_once_with_one_case_for_each(study):
    (study.data / "coco").mkdir(parents=True)
    rows = [f"{image}\tView {view} of thing {image}." for image in range(100) for view in range(5)]
    text = "\n".join(["image_id\tcaption", *rows])
    (study.data / coco.CAPTIONS).write_bytes(gzip.compress(text.encode()))
    cases = coco.split(study)
    things = [{caption.split()[-1] for caption in case} for case in cases]
    trained = {e.source.split()[-1] for e in readers.read(str(study.folder / "parts/train.tsv"))}
    assert len(cases) == len(set.union(*things) - trained) == 6
    assert {len(set(case)) for case in cases} == {5} and coco.split(study) == cases


def test_the_critic_is_tested_on_both_classes(study):
    (study.data / "quora").mkdir(parents=True)
    rows = {"validation": "Why?\tWhat for?\t1", "train": "Who?\tWhom?\t1\nWhen?\tWhere?\t0"}
    for part, text in rows.items():
        text = f"source\ttarget\tlabel\n{text}\n"
        (study.data / quora.FILES[part]).write_bytes(gzip.compress(text.encode()))
    arms.write_held_out(study)
    held_out = readers.read(str(study.folder / "held-out.tsv"))
    assert [(pair.source, pair.label) for pair in held_out] == [("Why?", "1"), ("When?", "0")]


def test_decoding_is_not_tuned_on_a_sentence_of_the_test(study):
    (study.data / "quora").mkdir(parents=True)
    text = "source\ttarget\nWhy?\tWhat for?\nWhen?\tAt what time?\n"
    (study.data / quora.FILES["validation"]).write_bytes(gzip.compress(text.encode()))
    assert leak_free.tuning_cases(study, [("what for", "How come?")]) == [
        ("When?", "At what time?")
    ]


def test_cells_and_differences_are_those_of_the_named_systems(study):
    study.write_cases("test", CASES)
    sources, references = zip(*CASES, strict=True)
    for name, texts in {"perfect": references, "backward": references[::-1]}.items():
        study.write(
            f"test.{name}.jsonl", "\n".join(json.dumps({"paraphrases": [t]}) for t in texts)
        )
    report = study.score("test", ["backward", "perfect"])
    perfect, copy = ("perfect", "first"), (COPY, "first")
    gap = 100 - sacrebleu.corpus_bleu(sources, [references]).score
    assert reports.cells(report, perfect, ["bleu"]) == ["100.0 ±0.0"]
    assert reports.difference(report, perfect, copy, "bleu").startswith(f"+{gap:.1f} ")
    assert reports.difference(report, copy, perfect, "bleu").startswith(f"-{gap:.1f} ")


@pytest.mark.slow
def test_a_branch_of_the_likelihood_stage_equals_one_run_and_the_tables_count_it(study):
    keys = {"train.likelihood_steps": 8, "train.steps": 3, "train.eval_every": 4}
    keys |= {"train.eval_sentences": 0, "train.keep_best": "none", "loss.beta": 0}
    table = {
        "likelihood": System("First", "mcwgan:tiny", keys | {"train.steps": 0, "loss.beta": 0.5}),
        "mcwgan": System("Second", "mcwgan:tiny", keys, after="likelihood"),
    }
    for name, system in table.items():
        study.train(name, system.config, system.keys, system.after)
    report = an_and_liu.run(study, table, CASES)
    study.train("whole", "mcwgan:tiny", keys)
    first, branch, whole = (describe(str(study.folder / n)) for n in (*table, "whole"))
    assert first["step"] == 8 and branch["state_sha256"] == whole["state_sha256"]

    budgets = body(an_and_liu.budgets(study, table, CASES))
    assert [row[3] for row in budgets] == [str(8 * 32), str(11 * 32)]
    scores = body(an_and_liu.scores(report, table, {("mcwgan", "oracle"): "theirs"}))
    assert [row[-1] for row in scores] == [""] * 8 + ["theirs"]
    assert (study.folder / "curves.png").read_bytes().startswith(b"\x89PNG")
