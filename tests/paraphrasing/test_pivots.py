import statistics

import pytest

from pg_jax import Paraphraser, methods
from pg_jax.config import replace
from pg_jax.data import toy
from pg_jax.saved.model import open_model

TEXT = "My dad buys a boat again."
ENGLISH = sorted({e.source for e in toy.translations(60) if e.source_lang == "en"})


@pytest.fixture(scope="module")
def plain(tiny_run):
    return Paraphraser.load(tiny_run)


@pytest.fixture(scope="module")
def model(tiny_run, plain):
    saved = open_model(tiny_run)
    config = replace(saved.config, {"decode.pivots": 2, "decode.beams": 4})
    method = methods.build(config, saved.tokenizer)
    return Paraphraser(config, saved.tokenizer, method, plain.params)


def meaning(text):
    """Each phrase of the toy language, by its first wording."""
    text = text.lower()
    for table in (toy.SUBJECTS, toy.VERBS, toy.OBJECTS, toy.TIMES):
        for first, second in (phrase["en"] for phrase in toy.parse(table)):
            text = text.replace(second, first)
    return text


def test_the_first_outputs_are_true_paraphrases(model):
    firsts = [own[0] for own in model.paraphrase(ENGLISH, n=1)]
    right = [meaning(a) == meaning(b) and a != b for a, b in zip(ENGLISH, firsts, strict=True)]
    assert len(right) > 20 and statistics.mean(right) >= 0.9


def test_the_gains_are_those_of_the_models_own_translations(model, plain):
    def log_probs(text, lang, to, beams=40):
        (result,) = plain.generate([text], n=beams, beams=beams, lang=lang, to=to, raw=True)
        tokens = plain._drawer.tokenizer.encode([p.text for p in result.paraphrases])
        found = zip(result.paraphrases, tokens, strict=True)
        return {p.text: p.score * (len(ids) + 1) for p, ids in reversed(list(found))}

    pivots = {to: [*log_probs(TEXT, "en", to, beams=4)][-1] for to in ("de", "es")}
    ((output,),) = model.paraphrase([TEXT], n=1)
    (found,) = model.likelihoods([(TEXT, output)], "en", ["backward", "fluency_gain"])
    there = [
        log_probs(output, "en", to)[p] - log_probs(TEXT, "en", to)[p] for to, p in pivots.items()
    ]
    assert found["meaning_gain"] == pytest.approx(statistics.mean(there), abs=1e-3)
    back = [log_probs(p, lang, "en") for lang, p in pivots.items()]
    gains = [own[output] - own[TEXT] for own in back]
    assert found["fluency_gain"] == pytest.approx(statistics.mean(gains), abs=1e-3)
    assert found["backward"] == pytest.approx(log_probs(output, "en", "en")[TEXT], abs=1e-3)


def test_round_trips_add_outputs_and_every_one_is_accounted_for(model):
    for options, drawn in (({}, 3 * 4), ({"via": "fr"}, 4)):
        (result,) = model.generate([TEXT], n=2, **options)
        assert len(result.paraphrases) + result.rejected.total() == drawn


def test_a_result_does_not_depend_on_the_neighbours(model):
    (alone,) = model.generate([TEXT])
    assert list(model.generate([*ENGLISH[:7], TEXT]))[-1] == alone


@pytest.mark.parametrize("options", [{"to": "fr"}, {"raw": True}])
def test_translations_and_raw_outputs_take_no_pivots(model, plain, options):
    ours, theirs = (next(m.generate([TEXT], beams=4, **options)) for m in (model, plain))
    assert ours == theirs
