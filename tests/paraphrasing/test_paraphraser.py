import itertools
import re
from collections import Counter

import jax
import numpy as np
import pytest
import sacrebleu

from pg_jax import Paraphraser, UserError
from pg_jax.data import toy
from pg_jax.text.folding import fold

TEXT = "My dad buys a boat again."
OTHER = "The kid wants a car."
ENGLISH = sorted({e.source for e in toy.translations(200) if e.source_lang == "en"})


@pytest.fixture(scope="module")
def model(tiny_run):
    return Paraphraser.load(tiny_run)


def test_outputs_are_distinct_not_the_input_and_best_first(model):
    (result,) = model.generate([TEXT], n=5)
    texts, scores = zip(*result.paraphrases, strict=True)
    assert len(set(map(fold, [TEXT, *texts]))) == 6 and result.note is None
    assert list(scores) == sorted(scores, reverse=True)


def test_too_few_outputs_are_not_padded_and_every_sample_is_accounted_for(model):
    (result,) = model.generate([OTHER], n=20, temperature=0.5)
    assert 0 < len(result.paraphrases) < 20
    assert len(result.paraphrases) + result.rejected.total() == 3 * 4 * 20
    assert f"repeat {result.rejected['repeat']}" in result.note


def test_the_score_adds_up_both_directions(model):
    def raw_scores(text, lang, to):
        (result,) = model.generate([text], n=40, beams=40, lang=lang, to=to, raw=True)
        return dict(result.paraphrases)

    ((french, score),) = next(model.generate([TEXT], n=1, to="fr")).paraphrases
    expected = raw_scores(french, "fr", "en")[TEXT] + 0.5 * raw_scores(TEXT, "en", "fr")[french]
    assert score == pytest.approx(expected, abs=1e-4)


def test_every_input_gets_a_result_in_order_with_a_reason_for_none(model):
    reasons = {
        " ": "empty",
        "word " * 500: "limit of 32 tokens",
        "x" * 10**7: "limit of 20,000 characters",
        "4071": "no words",
        "caf\udce9": "not UTF-8",
        None: "not text",
        "Der Aufzug ist leider kaputt.": "looks like de, not en; this model knows de, en, es, fr",
    }
    first, *refused, last = model.generate([TEXT, *reasons, TEXT], n=2)
    assert first == last and len(first.paraphrases) == 2
    for (text, reason), result in zip(reasons.items(), refused, strict=True):
        assert (result.text, result.paraphrases) == (text, []) and reason in result.note
    assert model.paraphrase([]) == []


def test_a_paragraph_is_rewritten_by_sentence_and_keeps_what_cannot_be(model):
    (result,) = model.generate([f"{TEXT}  4071!\n{OTHER}"], n=2)
    firsts, lasts = model.paraphrase([TEXT, OTHER], n=2)
    expected = [f"{first}  4071!\n{last}" for first, last in zip(firsts, lasts, strict=True)]
    assert [paraphrase.text for paraphrase in result.paraphrases] == expected
    assert result.note == "sentence 2 is unchanged: it has no words to change"


def test_a_sentence_repeated_40_times_comes_back_40_times(model):
    (once,), (repeated,) = model.paraphrase([TEXT, " ".join([TEXT] * 40)], n=1)
    assert repeated == " ".join([once] * 40)


def test_steering_finds_paraphrases_that_keep_a_term(model):
    (free,) = model.paraphrase([TEXT], n=4)
    assert not all("dad buys" in text for text in free)
    # The toy language has just these three, so a fourth could only be wrong.
    endings = ["a boat once more", "a ship again", "a ship once more"]
    (kept,) = model.paraphrase([TEXT], n=3, keep=["dad", "buys"])
    assert sorted(kept) == [f"My dad buys {ending}." for ending in endings]


def test_overlap_falls_as_difference_rises(model):
    def bleu(difference):
        outputs = model.paraphrase(ENGLISH, n=1, raw=True, difference=difference)
        return sacrebleu.corpus_bleu([texts[0] for texts in outputs], [ENGLISH]).score

    assert (np.diff([bleu(difference) for difference in (0, 0.15, 0.3, 1)]) < 0).all()


@pytest.mark.parametrize("raw", [False, True])
def test_results_follow_the_seed_and_not_the_neighbours(model, raw):
    (alone,) = model.generate([TEXT], raw=raw)
    crowd = list(model.generate([*ENGLISH[:11], TEXT, *ENGLISH, "a " * 20, TEXT], raw=raw))
    assert crowd[11] == alone == crowd[-1]  # Scores too, to the last bit.
    assert next(model.generate([TEXT], raw=raw, seed=1)) != alone


def test_an_endless_input_streams(model):
    assert next(model.generate(itertools.repeat(TEXT))).paraphrases


def test_a_round_trip_goes_through_the_other_language(model):
    greedy = {"n": 1, "raw": True, "temperature": 0}
    french = [outputs[0] for outputs in model.paraphrase(ENGLISH, to="fr", **greedy)]
    by_hand = model.paraphrase(french, lang="fr", to="en", **greedy)
    assert model.paraphrase(ENGLISH, via="fr", **greedy) == by_hand
    assert by_hand != model.paraphrase(ENGLISH, **greedy)


def test_a_block_is_compiled_once_for_each_width_of_prompt_and_once_for_a_token(tiny_run, caplog):
    model = Paraphraser.load(tiny_run)
    with jax.log_compiles():
        for words in range(1, 31, 4):
            texts = ["the dad " * (words // 3)] + [f"My dad {i}" for i in range(words)]
            options = {"temperature": words / 20, "seed": words, "difference": words / 40}
            model.paraphrase(texts, n=1 + words % 3, raw=True, **options)
    compiled = Counter(re.findall(r"Compiling jit\((\w+)\)", caplog.text))
    # Two widths of prompt, each read for one sample or for several; and then a token.
    assert compiled["_one_block"] == 2 * 2 + 1
    assert compiled["_chosen"] == 2  # For a new batch's rows, and for all.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lang": "zh"}, "lang is 'zh', but this model knows de, en, es, fr"),
        ({"via": "it"}, "via is 'it'"),
        ({"topk": 1}, "did you mean top_k"),
        ({"n": 0}, "n is 0"),
        ({"top_p": 1.5}, "top_p is 1.5"),
        ({"temperature": -1}, "temperature is -1"),
        ({"difference": 2}, "difference is 2"),
        ({"difference": 0.5, "to": "fr"}, "not for translation"),
        ({"keep": [""]}, "none of them empty"),
        ({"keep": "a", "raw": True}, "cannot hold"),
        ({"beams": 2, "n": 3}, "beams=3 or more"),
        ({"beams": 4, "top_k": 3}, "does not sample"),
    ],
)
def test_bad_options_are_refused_before_any_text_is_read(model, options, message):
    with pytest.raises(UserError, match=message):
        model.generate([], **options)


def test_one_string_is_not_taken_for_a_list_of_characters(model):
    with pytest.raises(UserError, match="list of texts"):
        model.paraphrase(TEXT)
