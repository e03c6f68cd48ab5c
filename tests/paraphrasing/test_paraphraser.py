import pytest

from pg_jax import Paraphraser, UserError
from pg_jax.data import toy

TEXT = "My dad buys a boat again."


@pytest.fixture(scope="module")
def model(tiny_run):
    return Paraphraser.load(tiny_run)


def test_outputs_are_distinct_not_the_input_and_best_first(model):
    (result,) = model.generate([TEXT], n=5)
    texts, scores = zip(*result.paraphrases, strict=True)
    assert len({TEXT, *texts}) == 6 and result.note is None
    assert list(scores) == sorted(scores, reverse=True)


def test_the_score_is_that_of_the_input_given_the_output(model):
    ((_, ((french, score),), _),) = model.generate([TEXT], n=1, to="fr")
    (back,) = model.generate([french], n=40, beams=40, lang="fr", to="en", raw=True)
    assert dict(back.paraphrases)[TEXT] == pytest.approx(score, abs=1e-4)


def test_every_input_gets_a_result_in_order_with_a_reason_for_too_few(model):
    texts = [TEXT, " ", "word " * 500, "x" * 10**6, TEXT]
    results = list(model.generate(texts, n=2, temperature=0))
    assert [result.text for result in results] == texts
    reasons = ["repeats", "empty", "limit of 32 tokens", "limit of 32 tokens", "repeats"]
    assert all(reason in result.note for reason, result in zip(reasons, results, strict=True))
    assert model.paraphrase([]) == []


def test_samples_follow_the_seed_and_not_the_neighbours(model):
    others = [example.source for example in toy.translations(40)]
    alone = model.paraphrase([TEXT], n=4, raw=True)[0]
    assert model.paraphrase([*others, TEXT], n=4, raw=True)[-1] == alone
    assert model.paraphrase([TEXT], n=4, raw=True, seed=1)[0] != alone


def test_a_round_trip_goes_through_the_other_language(model):
    texts = [example.source for example in toy.translations(60) if example.source_lang == "en"]
    greedy = {"n": 1, "raw": True, "temperature": 0}
    french = [outputs[0] for outputs in model.paraphrase(texts, to="fr", **greedy)]
    by_hand = model.paraphrase(french, lang="fr", to="en", **greedy)
    assert (
        model.paraphrase(texts, via="fr", **greedy) == by_hand != model.paraphrase(texts, **greedy)
    )


def test_compilations_are_bounded(tiny_run):
    model = Paraphraser.load(tiny_run)
    for words in range(1, 31, 2):
        texts = ["a " * words] + [f"My dad {i}" for i in range(3 * words)]
        model.paraphrase(texts, n=1, raw=True, temperature=words / 20, seed=words)
    assert model._generator._decode._cache_size() <= 4  # Two widths, two row counts.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lang": "zh"}, "--lang is 'zh', but this model knows de, en, es, fr"),
        ({"via": "it"}, "--via is 'it'"),
        ({"topk": 1}, "did you mean top_k"),
        ({"n": 0}, "--n is 0"),
        ({"top_p": 1.5}, "--top-p is 1.5"),
        ({"temperature": -1}, "--temperature is -1"),
        ({"beams": 2, "n": 3}, "--beams=3 or more"),
        ({"beams": 4, "top_k": 3}, "does not sample"),
    ],
)
def test_bad_options_are_refused_before_any_text_is_read(model, options, message):
    with pytest.raises(UserError, match=message):
        model.generate([], **options)


def test_one_string_is_not_taken_for_a_list_of_characters(model):
    with pytest.raises(UserError, match="list of texts"):
        model.paraphrase(TEXT)
