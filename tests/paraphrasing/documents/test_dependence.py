"""A column that depends on the text is rebuilt or refused, whatever its shape."""

import json
import random

import pytest

from pg_jax import UserError
from pg_jax.data import readers
from pg_jax.paraphrasing.documents.slots.alignment import LOST, SlotError
from pg_jax.paraphrasing.documents.slots.columns import AnnotatedRow, find_slot_columns

TEXT = "book a flight from Paris to Berlin"
WORDS = TEXT.split()


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(
    "cells",
    [
        {"entities": [{"entity": "city", "startPos": 19, "endPos": 23}]},
        {"entities": [{"category": "city", "offset": 19, "length": 5}]},
        {"entities": [{"start": 19, "end": 24, "token_start": 4}]},
        {"entities": [{"start": 14, "end": 24, "children": [{"start": 19, "end": 24}]}]},
        {"entities": [[1, 3, "city"]]},
        {"start": 19, "end": 24},
        {"start": 19.0, "end": 24.0},
        {"offset": 19, "length": 5},
        {"from": 19, "to": 24},
        {"von": 19, "anzahl": 5},
        {"verb_index": 0},
        {"subj_start": 4, "subj_end": 4},
        {"head": [4, 5]},
        {"mine": [[19, 24, "a"]]},
        {"mine": [["city", 19, 24], ["city", 28, 34]]},
        {"mine": "19:24:a"},
        {"mine": "19-24"},
        {"mine": {"answer_start": [19]}},
        {"annotations": [{"result": [{"value": {"start": 19, "end": 24}}]}]},
        {"toxic": [19, 20, 21, 22, 23]},
        {"mine": "O O O O B-a O B-b"},
        {"mine": [0, 0, 0, 0, 1, 0, 2]},
        {"mine": "[0 0 0 0 1 0 2]"},
        {"mine": "VERB DET NOUN ADP PROPN ADP PROPN"},
        {"mine": [False, False, False, False, True, False, True]},
        {"input_ids": [101, 2338, 1037, 3462, 2013, 3000, 2000, 4068, 102]},
        {"tokens": WORDS},
        {"tokens": [{"form": word} for word in WORDS]},
        {"tokens": WORDS, "tags": ["O"] * 7, "heads": [0, 3, 1, 5, 3, 7, 3]},
        {"clean": TEXT.upper()},
        {"parse": "[IN:BOOK book a flight from [SL:CITY Paris ] to Berlin ]"},
        {"chat": [{"role": "user", "content": TEXT}]},
        {"n_words": 7},
    ],
    ids=json.dumps,
)
def test_a_column_that_cannot_be_rebuilt_is_refused(cells, as_csv):
    row = {"text": TEXT} | {name: str(cell) if as_csv else cell for name, cell in cells.items()}
    rows = [{"text": "hello there"} | dict.fromkeys(cells)] * 1100 + [row]
    with pytest.raises(UserError, match="seem to depend on 'text'"):
        find_slot_columns(lambda: rows, "text")
    assert find_slot_columns(lambda: [row], "text", copied=list(cells)).names() == []


@pytest.mark.parametrize("size", [20, 300])
def test_ordinary_columns_are_copied(size):
    rng, pairs = random.Random(0), list(readers.read("sample:paraphrases"))
    rows = [
        {
            "idx": i,
            "text": pair.source,
            "label": rng.randrange(2),
            "stars": rng.randint(1, 5),
            "votes": rng.randrange(30),
            "labels": sorted(rng.sample(range(28), rng.choice([1, 1, 1, 2, 3]))),
            "intent": rng.choice([pair.source.split()[0], "refund", "late", "other"]),
            "classes": [int(rng.random() < 0.2) for _ in range(28)],
            "toxic": 0,
            "threat": int(pair.source.startswith("I ")),
            "tags": ["a", "b", "c"],
            "answer": pair.target,
            "created": f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02} 10:30:00",
            "start": "10:30",
            "start_time": rng.randrange(20),
            "meta": {"user_id": rng.randrange(20), "score": rng.random(), "lang": "en"},
        }
        for i, pair in enumerate(rng.sample(pairs, size))
    ]
    columns = find_slot_columns(lambda: rows, "text")
    assert AnnotatedRow(rows[0], columns).with_text("New.") == rows[0] | {"text": "New."}


@pytest.mark.parametrize(
    ("cells", "asked"),
    [
        ({"slots": {"origin": "Paris", "seat": "any"}}, []),
        ({"slots": "{'origin': 'Paris'}"}, []),
        ({"entities": [{"entity": "city", "value": "Paris"}]}, []),
        ({"aspect": "Paris"}, ["aspect"]),
        ({"aspect": "Paris"}, []),
        ({"answers": {"text": ["Paris"]}}, []),
    ],
)
def test_values_with_no_positions_must_be_kept(cells, asked):
    row = {"text": TEXT} | cells
    source = AnnotatedRow(row, find_slot_columns(lambda: [row], "text", asked))
    assert source.with_text("fly from Paris") == row | {"text": "fly from Paris"}
    with pytest.raises(SlotError, match=LOST):
        source.with_text("fly from France")


def test_the_plain_form_of_a_marked_text_is_rebuilt_if_it_is_named():
    row = {"text": "fly to [Oslo](city)", "utt": "fly to Oslo"}
    with pytest.raises(UserError, match="'utt' repeats its words"):
        find_slot_columns(lambda: [row], "text")
    source = AnnotatedRow(row, find_slot_columns(lambda: [row], "text", ["utt"]))
    assert source.with_text("go to Oslo") == {"text": "go to [Oslo](city)", "utt": "go to Oslo"}
