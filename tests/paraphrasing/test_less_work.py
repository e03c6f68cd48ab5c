"""Low precision, shared prompts and lazy judging give what the plain ways give."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from pg_jax import Paraphraser, UserError, config, methods
from pg_jax.data import toy
from pg_jax.decoding.copying import copying_decoder
from pg_jax.paraphrasing.candidates import Candidate, Sentence
from pg_jax.paraphrasing.confidence import Fit, Thresholds
from pg_jax.paraphrasing.drawing import Source
from pg_jax.saved.model import open_model
from tests.helpers import first_logits, next_logits
from tests.judges import FakeJudge

TEXT = "My dad buys a boat again."
ENGLISH = sorted({e.source for e in toy.translations(100) if e.source_lang == "en"})


def rebuilt(run, changes=None, judge=None, **parts):
    saved = open_model(run)
    settings = config.replace(saved.config, changes or {})
    method = dataclasses.replace(methods.build(settings, saved.tokenizer), **parts)
    params = Paraphraser.load(run).params
    return Paraphraser(settings, saved.tokenizer, method, params, judge and (lambda: judge))


def texts_and_scores(results):
    paraphrases = [paraphrase for result in results for paraphrase in result.paraphrases]
    return [text for text, _ in paraphrases], np.array([score for _, score in paraphrases])


def test_beams_that_share_a_prompt_equal_beams_that_each_copy_it(tiny_run):
    options = {"n": 3, "beams": 3, "raw": True, "difference": 0.3, "batch_size": 12}
    inputs = [*ENGLISH, f"{TEXT} " * 2]
    saved = open_model(tiny_run)
    own = methods.build(saved.config, saved.tokenizer).decoder
    copying = copying_decoder(partial(first_logits, own), partial(next_logits, own))
    shared, copied = (
        texts_and_scores(model.generate(inputs, **options))
        for model in (rebuilt(tiny_run), rebuilt(tiny_run, decoder=copying))
    )
    assert shared[0] == copied[0] and len(shared[0]) == 3 * len(inputs)
    np.testing.assert_allclose(shared[1], copied[1], atol=1e-4)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_low_precision_translates_as_float32_does(tiny_run, precision):
    options = {"n": 1, "raw": True, "temperature": 0, "to": "es"}
    models = [Paraphraser.load(tiny_run, asked) for asked in ("auto", precision)]
    assert [model.precision for model in models] == ["float32", precision]
    (exact, exact_scores), (ours, scores) = (
        texts_and_scores(model.generate(ENGLISH, **options)) for model in models
    )
    # Each phrase has two equally likely wordings, so rounding may choose the other one.
    assert np.mean(np.equal(exact, ours)) > 0.6
    assert 0 < np.abs(scores - exact_scores).mean() < 0.02


@pytest.mark.parametrize("options", [{"raw": True}, {"beams": 4}])
def test_in_int8_a_lone_sentence_takes_a_small_batch_and_gets_the_same_result(tiny_run, options):
    model, rows = Paraphraser.load(tiny_run, "int8"), []
    stepper = model._drawer.generator._stepper
    step = stepper.step

    def noting_the_size(params, batch, *rest):
        rows.append(batch.chosen.outputs.length_BxN.size)
        return step(params, batch, *rest)

    stepper.step = noting_the_size
    (alone,) = model.generate([TEXT], **options)
    assert alone.paraphrases and set(rows) == {4}
    crowd = list(model.generate([*ENGLISH, TEXT, f"{TEXT[:-1]} and " * 2], **options))
    assert crowd[-2] == alone and set(rows) == {4, 16, 64}


def test_a_precision_that_cannot_be_had_is_refused(tiny_run):
    with pytest.raises(UserError, match="did you mean int8"):
        Paraphraser.load(tiny_run, "int4")


def test_only_as_many_outputs_are_judged_as_are_needed_and_the_best_first(tiny_run):
    model = rebuilt(tiny_run, judge=(judge := FakeJudge(lambda _: 0.99)))
    (best_two,) = model.paraphrase([TEXT], n=2, beams=8)
    assert judge.seen == best_two
    assert best_two == model.paraphrase([TEXT], n=8, beams=8)[0][:2]
    judge.chance_of = lambda output: 0.1 if output in best_two else 0.99
    (others,) = model.paraphrase([TEXT], n=2, beams=8)
    assert len(others) == 2 and not set(others) & set(best_two)


def test_outputs_after_the_first_need_more_confidence_unless_less_is_asked_for(tiny_run):
    keys = {"decode.min_confidence": 0.8, "decode.min_later_confidence": 0.9}
    keys |= {"decode.min_agreement": 0.0, "decode.judge": "ready:judge"}
    model = rebuilt(tiny_run, keys, judge := FakeJudge(lambda _: 0.85))

    def outputs(**options):
        return model.paraphrase([TEXT], n=3, beams=8, **options)[0]

    first, _, third = outputs(min_confidence=0.7)
    assert outputs() == outputs(min_confidence=0.82) == [first]
    judge.chance_of = lambda output: {first: 0.85, third: 0.901}.get(output, 0.5)
    (result,) = model.generate([TEXT], n=3, beams=8)
    assert third in [p.text for p in result.paraphrases]
    assert all(p.confidence >= 0.9 for p in result.paraphrases[1:])


def test_an_output_too_unlikely_for_any_verdict_to_save_is_not_judged():
    sentence, fit = Sentence(Source(TEXT, [], None)), Fit(0.0, 0.5, {"forward": 1.0})
    # At log odds of 4, the judge adds 2. A confidence of a half needs a total of 0.
    sentence.candidates = [Candidate(str(x), [], 0.0, x, x) for x in (-2.1, -1.9)]
    assert [c.text for c in sentence.next_to_judge(fit, Thresholds(0.5, 0.5), 3)] == ["-1.9"]
    assert sentence.rejected == {"meaning": 1}


def test_beams_come_first_and_samples_only_for_what_they_leave_open(tiny_run):
    model = rebuilt(tiny_run, {"decode.beams_first": 4}, judge := FakeJudge(lambda _: 0.99))
    searched, unsought = next(model.generate([TEXT], n=2, beams=4)), model.generate([TEXT], n=2)
    assert next(unsought) == searched and len(searched.paraphrases) == 2
    judge.chance_of = lambda _: 0.1
    (refused,) = model.generate([TEXT], n=2)
    assert not refused.paraphrases and refused.rejected.total() == 4 + 5 * 4
    (sampled,) = model.generate([TEXT], n=2, temperature=1.0)
    assert sampled.rejected.total() == 5 * 4


def test_in_int8_a_prompt_is_read_once_however_many_tries_it_takes(tiny_run):
    model, reads = Paraphraser.load(tiny_run, "int8"), []
    stepper = model._drawer.generator._stepper
    read = stepper.decoder.read
    stepper.decoder = dataclasses.replace(
        stepper.decoder, read=lambda *a: reads.append(1) or read(*a)
    )
    (result,) = model.generate(["The kid wants a car."], n=20)
    assert result.rejected.total() + len(result.paraphrases) == 3 * 4 * 20 and len(reads) == 1


def test_threads_that_share_a_model_get_what_each_would_get_alone(tiny_run):
    def outputs(model, text):
        return list(model.generate([text], n=2, seed=len(text)))

    shared, alone, texts = Paraphraser.load(tiny_run), Paraphraser.load(tiny_run), ENGLISH[:12]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(partial(outputs, shared), texts))
    assert together == [outputs(alone, text) for text in texts] and together[0][0].paraphrases


def test_a_batch_takes_a_share_of_an_accelerators_memory(tiny_run):
    model, sizes = Paraphraser.load(tiny_run), open_model(tiny_run).config.model
    fit = partial(model._drawer.generator.rows_that_fit, model.params)
    # Keys and values in float32, for a prompt and an output of 32 tokens each.
    cache = 2 * sizes.layers * sizes.width * 4 * 64
    assert 2**26 / 32 < cache * fit(2**26) < 2**26 / 2 and fit(2**27) == 2 * fit(2**26)
    assert (fit(0), fit(80 * 2**30)) == (4, 1024)
