import itertools
import json
import random

import numpy as np
import pytest
from etils import epath

from pg_jax import UserError
from pg_jax.data import readers
from pg_jax.data.examples import Example
from pg_jax.data.filters import FAULTS, Filters
from pg_jax.data.preparing import corpus as corpus_module
from pg_jax.data.preparing import prepared, shards, workers
from tests.helpers import prepare, tiny_config


@pytest.fixture(autouse=True)
def small_shards_in_this_process(monkeypatch):
    monkeypatch.setattr(corpus_module, "SHARD_EXAMPLES", 70)
    monkeypatch.setattr(workers, "run_all", lambda work, jobs: list(itertools.starmap(work, jobs)))


@pytest.fixture
def corpus(tmp_path):
    """English-centred files. Sentence i has the same number in every language."""
    for language, english in [
        ("es", "Sentence {}."),
        ("fr", "Sentence {}."),
        ("de", "sentence {}!"),
    ]:
        rows = [f"{english.format(i)}\t{language} {i}\n" for i in range(400)]
        (tmp_path / f"en-{language}.tsv").write_text(f"en\t{language}\n" + "".join(rows))
    (tmp_path / "text.txt").write_text("".join(f"SENTENCE {i}\n" for i in range(500)))
    return {"data.train": tmp_path / "*.tsv", "data.holdout": 30}


@pytest.fixture
def stored(tmp_path):
    """Prepares, and reads every store back as text."""

    def run(settings):
        config = tiny_config({"data.both_directions": False} | settings)
        tokenizer, stores = prepare(config, tmp_path / "data")
        found = {name: [] for name in stores}
        for name, store in stores.items():
            for a, b, label, length, start, size in store.groups:
                pairs = store.read(np.arange(start, start + size), length)
                assert (pairs.source_length_B + pairs.target_length_B == length).all()
                for source, n, _, target, m, _ in zip(*pairs, strict=True):
                    sides = tokenizer.decode(source[:n]), tokenizer.decode(target[:m])
                    found[name].append(Example(*sides, a, b, label))
        return found

    return run


def write(path, examples):
    path.write_text("\n".join("\t".join(row[:5]) for row in [Example._fields, *examples]))
    return {"data.train": path, "data.holdout": 0}


def meanings(examples):
    return {int(example.target.split()[1].strip(".!")) for example in examples}


def directions(examples):
    return {f"{example.source_lang}-{example.target_lang}" for example in examples}


def test_no_held_out_sentence_is_trained_on_in_any_pair_or_spelling(corpus, stored, tmp_path):
    texts = stored(corpus | {"data.pivot": "en", "data.monolingual": tmp_path / "text.txt"})
    held_out = meanings(texts["validation"] + texts["monolingual_validation"])
    assert 30 <= len([e for e in texts["validation"] if e.source_lang == "en"]) <= 32
    assert meanings(texts["train"]) == set(range(400)) - held_out
    assert meanings(texts["monolingual"]) == set(range(500)) - held_out
    assert directions(texts["train"]) == {"en-de", "en-es", "en-fr", "es-fr"}
    written = readers.read(str(tmp_path / "data/validation.tsv"))
    assert sorted(written) == sorted(texts["validation"])


def test_a_given_validation_file_is_held_out_too(corpus, stored, tmp_path):
    (tmp_path / "dev.txt").write_text("en\tes\nSENTENCE 7\tes 7\n")
    texts = stored(corpus | {"data.validation": tmp_path / "dev.txt"})
    assert meanings(texts["validation"]) == set(range(400)) - meanings(texts["train"]) == {7}


def test_captions_are_held_out_by_image(stored, tmp_path):
    rows = [f"{i}\t{word} {i}\n" for word in "abcde" for i in range(100)]
    (tmp_path / "c.tsv").write_text("image_id\tcaption\n" + "".join(rows))
    texts = stored({"data.train": tmp_path / "c.tsv", "data.holdout": 20})
    assert len(texts["validation"]) == 20 and len(texts["train"]) == 480
    assert meanings(texts["validation"]).isdisjoint(meanings(texts["train"]))


def test_languages_can_be_chosen_even_without_the_pivot(corpus, stored):
    bilingual = stored(corpus | {"data.languages": "EN,fra"})["train"]
    assert directions(bilingual) == {"en-fr"}
    assert meanings(bilingual) == meanings(stored(corpus)["train"])
    joined = stored(corpus | {"data.languages": "es,fr", "data.pivot": "en"})
    assert directions(joined["train"]) == directions(joined["validation"]) == {"es-fr"}
    with pytest.raises(UserError, match="names zh, but the data has only de, en, es, fr"):
        stored(corpus | {"data.languages": "en,zh"})


def test_joining_uses_every_translation_and_makes_no_known_or_same_language_pair(stored, tmp_path):
    rows = "Hi Hola en es,Buenas Hi es en,Ey Hi es en,Hi Salut en fr,Hi Hello en en,Salut Ey fr es"
    examples = [Example(*row.split()) for row in f"{rows},Bye Adieu en fr".split(",")]
    joined = stored(write(tmp_path / "x.tsv", examples) | {"data.pivot": "en"})["train"]
    added = [Example(spanish, "Salut", "es", "fr") for spanish in ("Hola", "Buenas")]
    assert sorted(joined) == sorted(examples + added)


def test_the_store_holds_each_distinct_pair_that_fits_both_ways(stored, tmp_path):
    rng = random.Random(0)
    sentences = ["one two", "One, two!", "你好 🙂", "a", "long " * 50 + "one", *"bcdefg"]
    examples = [
        Example(*rng.choices(sentences, k=2), "en", rng.choice(["en", "es"]), rng.choice("01"))
        for _ in range(600)
    ]
    fitting = {e for e in examples if "long" not in e.source + e.target}
    copies = {e for e in fitting if e.target_lang == "en" and e[0][0].lower() == e[1][0].lower()}
    kept = [*(fitting - copies)]
    found = stored(write(tmp_path / "x.tsv", examples) | {"data.both_directions": True})["train"]
    assert sorted(found) == sorted(kept + [Example(t, s, b, a, c) for s, t, a, b, c, *_ in kept])
    left_out = prepared.Prepared(epath.Path(tmp_path / "data")).record()["left_out"]
    assert left_out["pairs that are repeats"] == 600 - len(set(examples))
    assert sum(left_out.values()) == 600 - len(kept)


@pytest.mark.parametrize(
    ("source", "target", "label", "fault"),
    [
        ("It costs 1,000.50 in May.", "Cuesta 1 000,50 en mayo.", "1", None),
        ("Bus 12, then 3.", "Bus ３, after ١٢.", "1", None),
        ("I like this book.", "我喜欢这本书。", "1", None),
        ("Take bus 12.", "Take bus 21.", "1", "with mismatched numbers"),
        ("Take bus 12.", "Take the bus.", "1", "with mismatched numbers"),
        ("Yes.", "Yes, of course.", "1", "over the length ratio"),
        ("Yes.", "Take bus 21 instead.", "0", None),
    ],
)
def test_filters(source, target, label, fault, stored, tmp_path):
    assert FAULTS[Filters(2.0, True).fault(source, target, label, False)] == fault
    assert not Filters().fault(source, target, label, False)
    examples = [Example(source, target, "en", "es", label), Example("a", "b", "en", "es")]
    settings = write(tmp_path / "x.tsv", examples)
    found = stored(settings | {"data.max_length_ratio": 2, "data.same_numbers": True})["train"]
    assert len(found) == 1 + (fault is None)


@pytest.mark.parametrize("job", ["write_text", "write_tokens"])
def test_an_interrupted_preparation_does_only_what_is_left(corpus, tmp_path, monkeypatch, job):
    config, done, real = tiny_config(corpus), [], getattr(shards, job)

    def counted(path, *rest):
        if len(done) == limit:
            raise KeyboardInterrupt
        real(path, *rest)
        done.append(path)

    monkeypatch.setattr(shards, job, counted)
    limit = 5
    with pytest.raises(KeyboardInterrupt):
        prepare(config, tmp_path / "broken")
    limit = None
    for name in ("broken", "broken", "whole"):
        prepare(config, tmp_path / name)
    assert len(done) == len(set(done)) == 2 * (18 + 1)
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def contents(folder):
    found = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}
    return found | {"prepared.json": json.loads(found["prepared.json"]) | {"time": 0}}


def test_too_many_labels_are_refused_before_the_rest_is_read(stored, tmp_path):
    settings = write(
        tmp_path / "x.tsv", [Example("a", "b", "en", "en", f"c{i}") for i in range(2000)]
    )
    with pytest.raises(UserError, match="over 256 labels"):
        stored(settings)
    assert len(list(tmp_path.rglob("*.npz"))) == 3
