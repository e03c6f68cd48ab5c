"""lm:tiny sees only translations. The toy grammar's own tables judge what it then writes."""

import re

import numpy as np
import pytest

from pg_jax import Paraphraser
from pg_jax.data import readers, toy
from pg_jax.saved.workdir import Workdir


def meaning(sentence, language):
    """Which row of each table is said; None unless it is a sentence of that language."""
    slots = [toy.parse(table) for table in (toy.SUBJECTS, toy.VERBS, toy.OBJECTS, toy.TIMES)]
    rows = [{w: i for i, row in enumerate(slot) for w in row[language]} for slot in slots]
    s, v, o, t = (f"(?P<{name}>{'|'.join(row)})" for name, row in zip("svot", rows, strict=True))
    match = re.fullmatch(rf"{s} {v} {o}( {t})?\.", sentence[0].lower() + sentence[1:])
    return match and tuple(row.get(match[name]) for name, row in zip("svot", rows, strict=True))


@pytest.fixture(scope="module")
def model(tiny_run):
    return Paraphraser.load(tiny_run)


@pytest.fixture(scope="module")
def held_out(tiny_run):
    """By language, after checking against the token store that none was trained on."""
    store, tokenizer = Workdir(tiny_run).stores()["train"], Workdir(tiny_run).tokenizer()
    pairs = store.read(np.arange(len(store)), 32)
    assert not (pairs.source_lang_B == pairs.target_lang_B).any()
    trained = {tokenizer.decode(ids) for ids in (*pairs.source_BxS, *pairs.target_BxT)}
    sentences = {language: set() for language in toy.LANGUAGES}
    for example in readers.read(str(tiny_run / "data/validation.tsv")):
        sentences[example.source_lang].add(example.source)
        sentences[example.target_lang].add(example.target)
    assert all(len(texts) > 50 and not texts & trained for texts in sentences.values())
    assert len(trained & {example.source for example in toy.translations()}) > 10_000
    return {language: sorted(texts) for language, texts in sentences.items()}


@pytest.mark.parametrize("language", toy.LANGUAGES)
def test_raw_samples_are_zero_shot_paraphrases(model, held_out, language):
    inputs = held_out[language]
    outputs = model.paraphrase(inputs, n=2, lang=language, raw=True)
    pairs = [(text, out) for text, drawn in zip(inputs, outputs, strict=True) for out in drawn]
    assert np.mean([meaning(out, language) is not None for _, out in pairs]) >= 0.95
    assert (
        np.mean([meaning(out, language) == meaning(text, language) for text, out in pairs]) >= 0.9
    )
    assert np.mean([out == text for text, out in pairs]) < 0.3


@pytest.mark.parametrize(
    ("options", "language"),
    [({"to": "de"}, "de"), ({"to": "fr", "beams": 3}, "fr"), ({"via": "es"}, "en")],
)
def test_translations_and_round_trips_keep_the_meaning(model, held_out, options, language):
    outputs = model.paraphrase(held_out["en"], n=1, raw=True, **options)
    pairs = zip(held_out["en"], outputs, strict=True)
    assert np.mean([meaning(out, language) == meaning(text, "en") for text, (out,) in pairs]) >= 0.9
