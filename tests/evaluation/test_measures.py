"""Each measure against its library, called in the usual way, or against a worked example."""

import json
import math
import random

import nltk
import numpy as np
import pytest
import sacrebleu
from nltk.lm.smoothing import WittenBell
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.significance import PairedTest

from pg_jax import UserError
from pg_jax.cli.scoring_flags import ENCODER
from pg_jax.data import toy
from pg_jax.evaluation import bootstrap
from pg_jax.evaluation.measures import fluency, meteor
from pg_jax.evaluation.scoring import Settings, score
from pg_jax.evaluation.systems import COPY, Case, System
from tests.evaluation import make_cosines
from tests.helpers import ROOT

ARPA = """
\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-2.0\t<unk>
-inf\t<s>\t-0.5
-1.0\t</s>
-0.7\tTHE\t-0.3
-0.9\tCAT\t-0.2

\\2-grams:
-0.1\t<s> THE
-0.4\tTHE CAT

\\end\\
"""


def report(sources, references, *systems, **settings):
    """A system has a text, or a list of them, for each source."""
    cases = [Case(s, tuple(r)) for s, *r in zip(sources, *references, strict=True)]
    named = [
        System(f"s{i}", [[t] if isinstance(t, str) else t for t in texts])
        for i, texts in enumerate(systems)
    ]
    return score(cases, named, Settings(**settings))


def row(found, choice, system="s0"):
    (only,) = [r for r in found["rows"] if (r["system"], r["choice"]) == (system, choice)]
    return only["scores"]


@pytest.fixture(scope="module")
def texts():
    """Inputs, two references and two systems, each of which gives some empty outputs."""
    rng, pairs = random.Random(0), [e for e in toy.pairs(600) if e.label == "1"]
    sources, references = zip(*(e[:2] for e in pairs if e.source != e.target), strict=True)

    def damaged(keep):
        return [" ".join(w for w in t.split() if rng.random() < keep) for t in references]

    second = [f"Yes, {text}" for text in damaged(0.8)]
    return sources, [references, second], ["", *damaged(0.7)[1:]], [*damaged(0.69)[:-1], ""]


@pytest.mark.parametrize("lowercase", [False, True])
def test_bleu_chrf_and_ibleu_equal_sacrebleus(texts, lowercase):
    sources, references, outputs, _ = texts
    found = report(sources, references, outputs, lowercase=lowercase)
    bleu, chrf = sacrebleu.BLEU(lowercase), sacrebleu.CHRF(lowercase=lowercase)
    against_input = bleu.corpus_score(outputs, [sources]).score
    expected = bleu.corpus_score(outputs, references).score
    assert found["bleu"] == pytest.approx(expected)
    assert found["input_bleu"] == pytest.approx(against_input)
    assert found["ibleu"] == pytest.approx(0.8 * expected - 0.2 * against_input)
    assert found["chrf"] == pytest.approx(chrf.corpus_score(outputs, references).score)
    assert found["about"]["bleu"] == f"sacreBLEU {bleu.get_signature()}"
    assert found["about"]["chrf"] == f"sacreBLEU {chrf.get_signature()}"
    copied = bleu.corpus_score(sources, references).score
    assert row(found, "first", COPY)["bleu"] == pytest.approx(copied)


def test_intervals_and_paired_tests_agree_with_sacrebleus(texts):
    sources, references, a, b = texts
    found = report(sources, references, a, b)
    metrics = {"BLEU": sacrebleu.BLEU(references=references)}
    first, second = PairedTest([("a", a), ("b", b)], metrics, None, "bs")()[1]["BLEU"]
    low, high = found["rows"][0]["intervals"]["bleu"]
    assert (high - low) / 2 == pytest.approx(first.ci, rel=0.15)
    assert found["comparisons"][0]["differences"]["bleu"] == pytest.approx(
        first.score - second.score
    )


@pytest.mark.parametrize("inputs", [3, 8, 20])
def test_intervals_and_tests_of_few_inputs_are_wrong_about_one_time_in_twenty(inputs):
    sums = bootstrap.sums(np.random.default_rng(0).standard_normal((inputs, 1000))).T
    lows, highs = np.array([bootstrap.interval(column[1:], inputs) for column in sums]).T
    assert 0.03 < np.mean((lows > 0) | (highs < 0)) < 0.08
    assert np.mean([bootstrap.p_value(c[0], c[1:], inputs) < 0.05 for c in sums]) < 0.08


def test_a_paired_test_is_wrong_one_time_in_twenty_and_finds_a_small_steady_gain():
    rng = np.random.default_rng(0)
    apart = bootstrap.sums(rng.standard_normal((300, 1000)))
    p_values = np.array([bootstrap.p_value(column[0], column[1:], 300) for column in apart.T])
    assert 0.03 < np.mean(p_values < 0.05) < 0.08
    base = 50 * rng.standard_normal(300)
    both = bootstrap.sums(np.stack([base, base + 0.5 + rng.standard_normal(300)], axis=1))
    gain = both[:, 1] - both[:, 0]
    assert bootstrap.p_value(gain[0], gain[1:], 300) < 0.01


def test_rouge_equals_rouge_scores_on_english(texts):
    sources, references, outputs, _ = texts
    found, scorer = (
        report(sources, references, outputs),
        RougeScorer(["rouge1", "rouge2", "rougeL"]),
    )
    each = [
        scorer.score_multi(given, text) for text, *given in zip(outputs, *references, strict=True)
    ]
    for kind in scorer.rouge_types:
        assert found[kind] == pytest.approx(100 * np.mean([s[kind].fmeasure for s in each]))


@pytest.mark.parametrize(
    ("language", "reference", "output"),
    [("ru", "Кошка спит на ковре.", "на ковре кошка ест!"), ("zh", "猫睡地毯。", "地毯猫吃！")],
)
def test_rouge_is_right_in_other_scripts(language, reference, output):
    """Of four words, three are shared; of three bigrams, one; and two words are in order."""
    found = report(["?"], [[reference]], [output], language=language)
    assert [found[f"rouge{kind}"] for kind in "12L"] == pytest.approx([75, 100 / 3, 50])
    assert ("tok:zh" in found["about"]["bleu"]) == (language == "zh")
    assert "English" in found["missing"]["meteor_nltk"]


@pytest.fixture
def wordnet(tmp_path):
    """One set of synonyms, in WordNet's format."""
    for kind in ("noun", "verb", "adj", "adv"):
        for name in (f"data.{kind}", f"index.{kind}", f"{kind}.exc"):
            (tmp_path / name).write_text("")
    (tmp_path / "data.adj").write_text("  1 WordNet 3.0 Copyright\n")
    (tmp_path / "data.noun").write_text("00000000 06 n 02 car 0 auto 0 000 | a vehicle\n")
    (tmp_path / "index.noun").write_text("auto n 1 0 1 0 00000000\ncar n 1 0 1 0 00000000\n")
    return str(tmp_path)


def test_meteor_matches_stems_and_synonyms(wordnet):
    found = report(["?"], [["He fixed the car today"]], ["he fixes an auto"], wordnet=wordnet)
    precision, recall, chunks, matches = 3 / 4, 3 / 5, 2, 3
    mean = precision * recall / (0.9 * precision + 0.1 * recall)
    assert found["meteor_nltk"] == pytest.approx(100 * mean * (1 - 0.5 * (chunks / matches) ** 3))
    plain = ["he", "fixed", "the", "car", "today"], ["he", "fixes", "an", "auto"]
    expected = meteor_score(plain[:1], plain[1], wordnet=meteor._wordnet(wordnet))
    assert found["meteor_nltk"] == pytest.approx(100 * expected)
    assert "NLTK" in found["about"]["meteor_nltk"]


def test_what_is_missing_is_said_and_not_replaced(monkeypatch, tmp_path):
    monkeypatch.setattr(meteor, "SYSTEM_FOLDER", tmp_path)
    monkeypatch.setattr(nltk.data, "path", [])
    found = report(["a b"], [["a c"]], ["a d"])
    remedies = {"meteor_nltk": "--wordnet", "vector_extrema": "--vectors"}
    remedies |= {"fluency": "--fluency", "meaning": "--encoder"}
    assert found["missing"].keys() == remedies.keys()
    assert all(name not in found and remedies[name] in found["missing"][name] for name in remedies)


def test_vector_extrema(tmp_path):
    (path := tmp_path / "vectors.txt").write_text("cat 1 -3\nsat 2 1\ndog -4 2\n")
    sources, outputs = ["Cat sat.", "Cat.", "Zebra."], ["Dog sat.", "Zebra.", "Cat."]
    found = report(sources, [], outputs, vectors=str(path))
    cosine = (2 * -4 + -3 * 2) / math.sqrt(13 * 20)  # Of (2, -3) and (-4, 2).
    assert found["vector_extrema"] == pytest.approx((cosine + 0) / 2)
    assert "covers 75.0%" in found["about"]["vector_extrema"]


def test_diversity():
    samples = ["a b c d e", "a b c d f", "x y z w"]
    found = row(report(["?", "!"], [], [samples, ["same one here"] * 3]), "mean")
    assert found["distinct_2"] == pytest.approx((8 / 14 + 2 / 9) / 2)
    others = [sacrebleu.sentence_bleu(t, [o for o in samples if o != t]).score for t in samples]
    assert found["inverse_self_bleu"] == pytest.approx((1 - np.mean(others) / 100 + 0) / 2)


def test_fluency_under_an_arpa_model_backs_off(tmp_path):
    (path := tmp_path / "model.arpa").write_text(ARPA)
    found = report(["?", "!"], [], ["The cat.", "Cat zebra"], fluency=str(path))
    first, second = -0.1 - 0.4 + (-0.2 - 1.0), (-0.5 - 0.9) + (-0.2 - 2.0) - 1.0
    assert found["fluency"] == pytest.approx((first + second) / 6)
    for damaged, message in [
        (ARPA.replace("-0.4", "x"), "model.arpa:15"),
        (ARPA[:-8], "cut short"),
        (ARPA.replace("-2.0\t<unk>\n", ""), "no <unk>"),
    ]:
        path.write_text(damaged)
        with pytest.raises(UserError, match=message):
            report(["?"], [], ["The cat zebra."], fluency=str(path))


def test_an_estimated_model_is_a_distribution_and_prefers_word_order(tmp_path):
    sentences = [text.split() for text in ("a b c", "a b d", "b c a", "a e")]
    model = fluency.Estimated(sentences)
    for context in [("<s>",), ("a", "b"), ("c", "c"), ("e", "zebra")]:
        total = sum(10 ** model.log10((*context, word)) for word in [*"abcde", "</s>"])
        assert total == pytest.approx(1)
    (path := tmp_path / "text.txt").write_text(
        "\n".join(["Hi."] + [e.source for e in toy.pairs(99)])
    )
    found = report(["My dad buys a car."], [], ["Car a buys dad my."], fluency=str(path))
    assert found["fluency"] < row(found, "first", COPY)["fluency"] - 1


def test_an_estimated_model_gives_the_chances_of_plain_nltk():
    quick, plain = (fluency.Estimated([e.source.split() for e in toy.pairs(99)]) for _ in range(2))
    plain._model.estimator = WittenBell(plain._model.vocab, plain._model.counts)
    grams = [g for e in toy.pairs(99) for g in fluency.ngrams(e.source.split()[::-1], 3)]
    grams += [g for e in toy.pairs(99) for g in fluency.ngrams(e.source.split(), 3)]
    assert list(map(quick.log10, grams)) == pytest.approx(list(map(plain.log10, grams)))


def test_rates():
    sources = ["Pay 3.50 by 9.", "It is 12.", "Where is the station?", "Hello there.", "Go home."]
    outputs = [
        "By 9, pay 3.50.",
        "It is 21.",
        "¿Dónde está la estación de tren?",
        "hello, there",
        "",
    ]
    found = report(sources, [], outputs)
    names = "copy_rate", "empty_rate", "wrong_language_rate", "numbers_kept"
    assert [found[name] for name in names] == [20, 20, 20, 50]


def test_the_four_choices():
    source, reference = "how do i learn to swim fast", "what is a quick way to learn swimming"
    agreed = ["how can one pick up swimming fast", "how can one pick up swimming soon"]
    samples = [source, "bananas are yellow and long", *agreed, "what is a quick way to swim"]
    found = report([source], [[reference]], [samples])
    bleu = {text: sacrebleu.corpus_bleu([text], [[reference]]).score for text in samples}
    assert row(found, "first")["copy_rate"] == 100
    assert row(found, "oracle")["bleu"] == pytest.approx(bleu[samples[-1]])
    assert row(found, "pick")["bleu"] in [pytest.approx(bleu[text]) for text in agreed]
    assert row(found, "mean")["copy_rate"] == pytest.approx(20)
    pooled = sacrebleu.corpus_bleu(samples, [[reference] * 5], smooth_method="none").precisions
    assert pooled[3] > 0  # So no smoothing enters.
    expected = sacrebleu.corpus_bleu(samples, [[reference] * 5]).score
    assert row(found, "mean")["bleu"] == pytest.approx(expected)
    other = report([source], [["bananas are yellow and long too"]], [samples])
    assert row(other, "pick")["input_bleu"] == row(found, "pick")["input_bleu"]


def test_the_input_is_never_among_several_references(caplog):
    found = report(["a b c d e"], [["A b c d e."], ["v w x y z"]], ["a b c d e"])
    assert found["rouge1"] == 0
    assert "Left out 1 references" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", ENCODER])
def test_meaning_equals_that_of_sentence_transformers(name):
    theirs = json.loads((ROOT / "tests/evaluation/cosines.json").read_text())["cosines"][name]
    sources, outputs = zip(*make_cosines.PAIRS, strict=True)
    found = report(sources, [], outputs, encoder=name)
    assert found["meaning"] == pytest.approx(np.mean(theirs), abs=1e-4)
    assert row(found, "first", COPY)["meaning"] == pytest.approx(1)
