import gzip

import numpy as np
import pytest

from pg_jax import config, methods
from pg_jax.data import readers
from studies import guo, reading
from studies.guo_claims import corpus, measures, verdicts
from studies.guo_claims.outputs import Outputs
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
    assert {run for claim in verdicts.CLAIMS for run, _ in claim[2:]} == table.keys()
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


def test_the_bilingual_corpus_has_as_many_pairs_as_its_control(study):
    rows = [f"we see {n}\t{lang} {n}\ten\t{lang}" for n in range(60) for lang in ("es", "fr", "de")]
    study.write("parts/train.tsv", "\n".join([HEADER, *rows]))
    (study.data / "quora").mkdir()
    with gzip.open(study.data / corpus.QUESTIONS, "wt") as file:
        file.write("source\ttarget\tlabel\nWhy?\tHow?\t0\nWhy?\tWho?\t1\n")
    corpus.write(study)
    many, two = (list(readers.read(f"{study.folder}/{n}.tsv")) for n in ("as_many", "bilingual"))
    assert len({p[:2] for p in many}) == len({p[:2] for p in two}) == 60
    assert (len({p[2:4] for p in many}), {p[2:4] for p in two}) == (6, {("en", "es")})
    assert all(pair.source.split()[-1] == pair.target.split()[-1] for pair in many)
    assert study.inputs("questions") == ["How?", "Who?", "Why?"]


def test_the_two_ways_are_compared_at_one_distance_and_without_trivial_outputs():
    one_step = [["We must go.", "We must go now.", "We have to go."], ["It's cold.", "It is icy."]]
    round_trip = [["we must go", "We need to go.", "They had to leave."], ["That was icy."]]
    beams = {"one_step": one_step, "round_trip": round_trip}
    found = measures.answers(Outputs(["We must go.", "It is cold."], beams, {}))
    assert {name: [text for _, text in own] for name, own in found.items()} == {
        "best": ["We must go now.", "It is icy."],
        "one_step": ["We have to go.", ""],
        "round_trip": ["We need to go.", ""],
    }


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        # The t of three inputs must pass 4.30. These have 4.33 and 4.16.
        ([[1.5, 2.5, 3.5]], "held"),
        ([[1.4, 2.4, 3.4]], "no difference"),
        ([[-1.5, -2.5, -3.5, np.nan]], "reversed"),
        ([[0, 0, 0]], "no difference"),
        ([[9, 9, 10], [-1, -1, -1]], "no difference"),
    ],
)
def test_a_verdict_needs_a_clear_interval_and_every_seed(gains, expected):
    assert verdicts.verdict(np.array(gains, float)) == expected


def test_fewer_foreign_words_are_better_and_only_inputs_with_both_values_count():
    (claim,) = (claim for claim in verdicts.CLAIMS if claim.favoured[1] == "foreign")
    runs = {"full": [0, 1, 2, 50], "no_embeddings": [10, 12, 14, np.nan]}
    seed = {run: {"foreign": np.array(values, float)} for run, values in runs.items()}
    assert verdicts.rows([seed], [claim])[1][2:] == ["held", "1.0", "12.0", "-11.0 ±2.5"]


def test_outputs_are_counted_once_all_have_been_read(tmp_path):
    answers = [("a", "b"), ("c", "d"), ("e", ""), ("f", "g")]
    (tmp_path / "labels.tsv").write_text("a\tb\tgood\nc\td\tbad\n")
    assert reading.labelled(answers, tmp_path) is None
    assert (tmp_path / "to_read.tsv").read_text() == "f\tg\n"
    (tmp_path / "labels.tsv").write_text("a\tb\tgood\nc\td\tbad\nf\tg\tgood\n")
    cells = reading.cells(answers, reading.labelled(answers, tmp_path))
    assert cells == ["2", "0", "1", "1", "50% ±49", "33% ±53"]
