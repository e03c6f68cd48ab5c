import pytest
from etils import epath

from pg_jax import UserError
from pg_jax.data import prepare
from pg_jax.data.examples import Example
from pg_jax.data.pivoting import join_on
from tests.helpers import tiny_config


@pytest.fixture
def corpus(tmp_path):
    """English-centred files. Sentence i has the same number in every language."""
    for language, english in (
        ("es", "Sentence {}."),
        ("fr", "Sentence {}."),
        ("de", "sentence {}!"),
    ):
        rows = [f"{english.format(i)}\t{language} {i}\n" for i in range(400)]
        (tmp_path / f"en-{language}.tsv").write_text(f"en\t{language}\n" + "".join(rows))
    (tmp_path / "text.txt").write_text("".join(f"SENTENCE {i}\n" for i in range(500)))
    return {"data.train": tmp_path / "*.tsv", "data.holdout": 30}


def meanings(examples):
    return {int(example.target.split()[1].strip(".!")) for example in examples}


def directions(examples):
    return {f"{example.source_lang}-{example.target_lang}" for example in examples}


def test_no_held_out_sentence_is_trained_on_in_any_pair_or_spelling(corpus, tmp_path):
    extra = {"data.pivot": "en", "data.monolingual": tmp_path / "text.txt"}
    texts = prepare.read_texts(tiny_config(corpus | extra))
    held_out = meanings(texts.validation + texts.monolingual_validation)
    assert 30 <= len([e for e in texts.validation if e.source_lang == "en"]) <= 32
    assert meanings(texts.train) == set(range(400)) - held_out
    assert meanings(texts.monolingual) == set(range(500)) - held_out
    assert directions(texts.train) == {"en-de", "en-es", "en-fr", "es-fr"}


def test_a_given_validation_file_is_held_out_too(corpus, tmp_path):
    (tmp_path / "dev.txt").write_text("en\tes\nSENTENCE 7\tes 7\n")
    texts = prepare.read_texts(tiny_config(corpus | {"data.validation": tmp_path / "dev.txt"}))
    assert meanings(texts.validation) == set(range(400)) - meanings(texts.train) == {7}


def test_languages_can_be_chosen_even_without_the_pivot(corpus):
    bilingual = prepare.read_texts(tiny_config(corpus | {"data.languages": "en,fr"}))
    assert directions(bilingual.train) == {"en-fr"}
    assert meanings(bilingual.train) == meanings(prepare.read_texts(tiny_config(corpus)).train)
    joined = prepare.read_texts(
        tiny_config(corpus | {"data.languages": "es,fr", "data.pivot": "en"})
    )
    assert directions(joined.train) == directions(joined.validation) == {"es-fr"}
    with pytest.raises(UserError, match="names zh, but the data has only de, en, es, fr"):
        prepare.read_texts(tiny_config(corpus | {"data.languages": "en,zh"}))


def test_joining_uses_every_translation_and_makes_no_same_language_pair():
    examples = [
        Example("Hi", "Hola", "en", "es"),
        Example("Buenas", "Hi", "es", "en"),
        Example("Hi", "Salut", "en", "fr"),
        Example("Hi", "Hello", "en", "en"),
        Example("Bye", "Adieu", "en", "fr"),
    ]
    assert list(join_on("en", examples)) == [
        Example("Hola", "Salut", "es", "fr"),
        Example("Buenas", "Salut", "es", "fr"),
    ]


def test_the_store_gives_back_every_pair_that_fits_both_ways(tmp_path):
    rows = [("one two", "uno"), ("你好 🙂", "dos tres"), ("long " * 50, "largo"), ("a", "uno")]
    (tmp_path / "x.tsv").write_text("en\tes\n" + "".join(f"{a}\t{b}\n" for a, b in rows))
    config = tiny_config({"data.train": tmp_path / "x.tsv"})
    texts = prepare.read_texts(config)
    tokenizer = prepare.train_tokenizer(config, texts)
    store = prepare.write_stores(config, texts, tokenizer, epath.Path(tmp_path))["train"]

    def sentences(tokens, lengths, languages):
        rows = zip(tokens, lengths, languages, strict=True)
        return [(tokenizer.decode(ids[:n]), tokenizer.languages[lang]) for ids, n, lang in rows]

    pairs = store.read(list(range(len(store))), 32)
    forward = [((a, "en"), (b, "es")) for a, b in rows if b != "largo"]
    got = zip(sentences(*pairs[:3]), sentences(*pairs[3:]), strict=True)
    assert sorted(got) == sorted(forward + [pair[::-1] for pair in forward])
