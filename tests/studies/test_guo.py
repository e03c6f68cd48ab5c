import random

import pytest

from pg_jax import config, methods
from pg_jax.data import readers
from studies import curves, guo, reading
from studies.guo_claims import corpus, scores, verdicts
from studies.guo_claims.systems import systems
from studies.study import Study

HEADER = "source\ttarget\tsource_lang\ttarget_lang"


@pytest.fixture
def study(tmp_path):
    (tmp_path / "parts").mkdir()
    return Study(tmp_path, tmp_path)


@pytest.mark.parametrize("scale", [0.0001, 1])
def test_every_system_has_a_valid_config(tmp_path, scale):
    table = systems(Study(tmp_path, tmp_path, scale))
    assert {run for claim in verdicts.CLAIMS[1:] for run in claim[2:4]} <= table.keys()
    for _, name, keys, _ in table.values():
        methods.validate(config.load(name, {key: str(value) for key, value in keys.items()}))


def test_everyday_sentences_are_single_ones_from_either_side_of_a_pair(study):
    rows = [
        "I am here with you.\tEstoy aquí.\ten\tes",
        "Ya me voy.\tI am about to leave.\tes\ten",
        "Tom left. He went home.\tSe fue.\ten\tes",
        "Go.\tVe.\ten\tes",
    ]
    study.write("parts/test.tsv", "\n".join([HEADER, *rows]))
    found = sorted(guo.everyday(study, "test", "en", 9))
    assert found == ["I am about to leave.", "I am here with you."]
    assert ("Estoy aquí.", "I am here with you.") in guo.translations(study, "test", "es", "en")


def test_the_corpora_have_equal_pairs_and_the_texts_share_no_sentence(study, monkeypatch):
    monkeypatch.setattr(corpus, "PAIRS", 12)
    for part, numbers in {"train": range(60), "validation": [1], "test": [2]}.items():
        rows = [
            f"we {'do ' * (part != 'train')}see {n}\t{lang} {part} {n}\ten\t{lang}"
            for n in numbers
            for lang in ("es", "fr", "de")
        ]
        study.write(f"parts/{part}.tsv", "\n".join([HEADER, *rows, "do it now\tya\ten\tes"]))
    corpus.write(study)
    many, two = (list(readers.read(f"{study.folder}/{n}lingual.tsv")) for n in ("multi", "bi"))
    assert len(many) == len(two) == 12
    assert (len({p[2:4] for p in many}), {p[2:4] for p in two}) == (6, {("en", "es")})
    texts = [{p.source for p in many + two}, *map(set, map(study.inputs, ("english", "fluency")))]
    assert all(texts) and len(set.union(*texts)) == sum(map(len, texts))


def test_damage_drops_or_moves_one_word():
    found = {corpus.damaged("a b c d.", random.Random(seed)) for seed in range(50)}
    assert found == {"a c d.", "a b d.", "b a c d.", "a c b d."}


def test_the_two_ways_are_compared_at_one_distance_and_without_copies():
    one_step = ["We must go.", "We must go now.", "We have to go."]
    round_trip = ["we must go", "We need to go.", "They had to leave."]
    pair = scores.equally_far("We must go.", one_step, round_trip)
    assert pair == ("We have to go.", "We need to go.")
    assert scores.equally_far("We must go.", one_step[:2], round_trip) is None


@pytest.mark.parametrize(
    ("gains", "lower_is_better", "expected"),
    [
        # The t of three seeds must pass 4.30. These have 4.33 and 4.16.
        ([1.5, 2.5, 3.5], False, "held"),
        ([1.4, 2.4, 3.4], False, "no difference at this size"),
        ([1.5, 2.5, 3.5], True, "not held"),
        ([0, 0, 0], False, "no difference at this size"),
        ([9], False, "needs more seeds"),
    ],
)
def test_a_verdict_is_a_paired_test_over_seeds(gains, lower_is_better, expected):
    control = [10, 50, 30][: len(gains)]
    better = [own + gain for own, gain in zip(control, gains, strict=True)]
    assert verdicts.verdict(better, control, lower_is_better) == expected


def test_outputs_are_counted_once_all_have_been_read(tmp_path):
    answers = [("a", "b"), ("c", "d"), ("e", ""), ("f", "g")]
    (tmp_path / "labels.tsv").write_text("a\tb\tgood\nc\td\tbad\n")
    assert reading.labelled(answers, tmp_path) is None
    assert (tmp_path / "to_read.tsv").read_text() == "f\tg\n"
    (tmp_path / "labels.tsv").write_text("a\tb\tgood\nc\td\tbad\nf\tg\tgood\n")
    cells = reading.cells(answers, reading.labelled(answers, tmp_path))
    assert cells == ["2", "0", "1", "1", "50% ±49", "33% ±53"]


def test_a_curve_starts_after_pre_training():
    assert curves.after({100: 5.0, 200: 4.0, 300: 4.5, 500: 3.0}, 200) == {100: 4.5, 300: 3.0}
