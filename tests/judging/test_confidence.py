import copy
import json
import math

import numpy as np
import pytest
from scipy import special

from pg_jax.judge import confidence, edits
from pg_jax.judge.confidence import Chances
from pg_jax.paraphrasing.results import Paraphrase
from studies import confidence as study

SOURCE = "The weary clerk may buy a red ladder for the shop."
FAULTS = {"dropped_words", "added_words", "repeated_words", "repeated_phrases"}
FAULTS |= {"lost_without_synonym", "lost_qualifiers", "changed_prepositions"}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("The weary clerk may purchase a red ladder for the store.", {}),
        ("For the shop, a red ladder may be purchased by the weary clerk.", {}),
        (SOURCE.replace("red ", ""), {"dropped_words": 1, "lost_without_synonym": 1}),
        (SOURCE.replace("red", "tall new red"), {"added_words": 2}),
        (SOURCE.replace("buy", "bribe"), {"lost_without_synonym": 1}),
        (SOURCE.replace("for", "from"), {"changed_prepositions": 1}),
        (
            SOURCE.replace("may", "will"),
            {"lost_qualifiers": 1, "dropped_words": 1, "lost_without_synonym": 1},
        ),
        (SOURCE.replace(".", ", the red ladder."), {"repeated_words": 2, "repeated_phrases": 1}),
    ],
)
def test_each_fault_shows_in_its_own_features(output, expected):
    found = edits.features(SOURCE, output)
    assert {name: round(math.expm1(found[name])) for name in FAULTS if found[name]} == expected


def test_the_fit_recovers_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    x = rng.normal([3, 0, 7], [2, 0.5, 0], (20_000, 3))
    right = rng.random(len(x)) < special.expit(x @ [0.8, -2, 0] - 1)
    fitted = study.fit(x, right, ["a", "b", "constant"], penalty=1)
    assert fitted.weights == pytest.approx({"a": 0.8, "b": -2, "constant": 0}, abs=0.12)
    assert fitted.chance({"a": 2, "b": 0.3, "constant": 7}) == pytest.approx(0.5, abs=0.02)


def test_held_out_figures_learn_nothing_from_a_sources_other_outputs():
    rng = np.random.default_rng(0)
    source = np.repeat(np.arange(100), 4)
    x, right = np.eye(100)[source], (rng.random(100) < 0.5)[source]  # Only the source tells.
    folds = study.folds([f"Source {i}{'.' * (row % 2)}" for row, i in enumerate(source)])
    chances = study.held_out(x, right, folds, list(map(str, range(100))), penalty=1)
    assert study.area_under_curve(chances, right) < 0.6


def test_the_area_and_the_trade_by_hand():
    chances, right = np.array([0.4, 0.9, 0.4, 0.7]), np.array([False, True, True, False])
    assert study.area_under_curve(chances, right) == (1 + 1 + 0.5 + 0) / 4
    rows = [
        study.Labelled(s, "", "good" if r else "bad") for s, r in zip("aabc", right, strict=True)
    ]
    assert study.trade(rows, chances, 0) == (3, pytest.approx(2 / 3))
    assert study.trade(rows, chances, 0.5) == (2, 0.5)
    assert study.trade(rows, chances, 0.8) == (1, 0)


@pytest.mark.parametrize(
    ("output", "trivial"),
    [
        ("I think that he cannot find a key!", True),
        ("I think he can not find the keys.", True),
        ("I believe he can't find the key.", False),
        ("He can't find the key, I think.", False),
        ("I think he can find the key.", False),
    ],
)
def test_an_output_is_trivial_unless_a_word_or_the_order_changes(output, trivial):
    assert edits.is_trivial("I think he can't find the key.", output) == trivial


@pytest.mark.slow
def test_the_study_writes_weights_that_the_package_reads(tmp_path, monkeypatch, capsys):
    class Undecided:
        def __init__(self, *_):
            loads.append(1)

        def chances(self, pairs, batch_size):
            return [Chances(0.5, 0.1)] * len(pairs)

    loads, weights = [], tmp_path / "weights.json"
    weights.write_text("{}")
    monkeypatch.setattr(study, "Judge", Undecided)
    monkeypatch.setattr(study, "keep_compiled_programs", lambda: None)
    monkeypatch.setattr(confidence, "WEIGHTS_FILE", weights)
    labels = {"Purchase the red": "good", "Buy a red": "trivial", "Buy the": "bad"}
    lines = [
        f"Buy the red box in aisle {i}.\t{start} box in aisle {i}.\t{label}\r\n"
        for i in range(20)
        for start, label in labels.items()
    ]
    (tmp_path / "in.tsv").write_text("\ufeffsource\toutput\tlabel\r\n" + "".join(lines))
    for _ in range(2):
        study.main([f"{tmp_path}/in.tsv", f"--output={tmp_path}", "--judge=mine", "--write"])
    assert "| The combination, held out | 1.000 |" in capsys.readouterr().out and loads == [1]
    assert json.loads(weights.read_text())["mine"]["outputs"] == 60

    fitted, undecided = confidence.shipped.__wrapped__()["mine"], [Chances(0.5, 0.1)] * 2
    kept, dropped = (
        fitted.chance(confidence.features("Buy the big van in town.", output, *undecided))
        for output in ("Purchase the big van in town.", "Buy the van in town.")
    )
    assert kept > 0.8 > 0.2 > dropped


def test_a_paraphrase_is_still_a_pair_and_keeps_its_confidence():
    made = Paraphrase("Hello.", -0.5, 0.9)
    assert tuple(made) == ("Hello.", -0.5) and Paraphrase(*made).confidence is None
    for same in (made._replace(text="Hi."), copy.deepcopy(made)):
        assert (same.score, same.confidence) == (-0.5, 0.9)
