"""The command with a model that says what each test tells it to. test_augment.py has a real one."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from pg_jax import Paraphraser
from pg_jax.paraphrasing.documents import job
from pg_jax.paraphrasing.results import Paraphrase, Result
from tests.helpers import ROOT

CASES = ROOT / "tests/cases"
FLIGHT = "book a flight from Paris to Berlin"
OUTPUTS = {
    FLIGHT: [
        "fly me from Berlin to Paris",
        "fly me to Berlin from Paris.",
        "fly\x07 Paris to Berlin",
    ],
    "i need to get to Oslo by friday": ["by friday, take me to Oslo"],
    "please book a flight to Paris for me": ["get me to Paris", "get me to France"],
    "I want to cancel my order": ["I would like to cancel my order!", "Cancel my order"],
}
ROW = {
    "text": FLIGHT,
    "entities": [
        {"start": 19, "end": 24, "label": "from"},
        {"start": 28, "end": 34, "label": "to"},
    ],
    "tokens": FLIGHT.split(),
    "tags": ["O", "O", "O", "O", "B-from", "O", "B-to"],
}
NLU = """\
version: "3.1"
nlu:
# Travel
- intent: book_flight
  examples: |
    - book a flight from [Paris](from_city) to [Berlin](to_city)
    - i need to get to [Oslo]{"entity": "city", "role": "destination"} by [friday](day)
- synonym: Berlin
  examples: |
    - BER
"""


@pytest.fixture
def seen():
    return []


@pytest.fixture
def augment(pg_jax, tmp_path, monkeypatch, seen):
    def generate(passages, **_):
        for text, keep in passages:
            seen.append((text, keep))
            yield Result(text, [Paraphrase(new, 0) for new in OUTPUTS.get(text, [])], "", Counter())

    model = SimpleNamespace(generate=generate, precision="float32")
    saved = SimpleNamespace(identity="a", folder=tmp_path, judge="")
    monkeypatch.setattr(Paraphraser, "load", lambda *_: model)
    monkeypatch.setattr(job, "open_model", lambda _: saved)

    def run(name, content, *flags):
        (tmp_path / name).write_bytes(content.encode() if content else (CASES / name).read_bytes())
        return pg_jax("augment", tmp_path / name, f"--model={tmp_path}/model", *flags)

    return run


def test_offsets_and_tags_are_rebuilt_and_a_swap_is_rejected(augment, seen):
    broken = ROW | {"tags": ["O"]}
    status, out, err = augment("a.jsonl", f"{json.dumps(ROW)}\n{json.dumps(broken)}")
    source, new, last = map(json.loads, out.splitlines())
    assert status == 0 and seen[0] == (FLIGHT, ("Paris", "Berlin"))
    assert source.items() > ROW.items() and last.items() > broken.items()
    assert new == {
        "text": "fly me to Berlin from Paris.",
        "entities": [
            {"start": 10, "end": 16, "label": "to"},
            {"start": 22, "end": 27, "label": "from"},
        ],
        "tokens": ["fly", "me", "to", "Berlin", "from", "Paris", "."],
        "tags": ["O", "O", "O", "B-to", "O", "B-from", "O"],
        "source_row": 1,
        "paraphrase_rank": 1,
    }
    assert "1 samples rejected: slots may have swapped roles" in err
    assert "Row 2 gets no paraphrase: in 'tags', it has 1 tags for 7 tokens" in err


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_rasa_file_only_gains_lines(augment, seen, end):
    lines = NLU.splitlines()
    lines.insert(
        7, '    - by [friday](day), take me to [Oslo]{"entity": "city", "role": "destination"}'
    )
    lines.insert(6, "    - fly me to [Berlin](to_city) from [Paris](from_city).")
    status, out, _ = augment("nlu.yml", NLU.replace("\n", end))
    assert (status, out) == (0, end.join([*lines, ""]))
    assert [text for text, _ in seen] == list(OUTPUTS)[:2]


def test_a_test_sets_markup_does_not_hide_its_sentences(augment, tmp_path):
    (tmp_path / "test.yml").write_text(NLU)
    _, out, _ = augment("a.jsonl", json.dumps(ROW), f"--exclude={tmp_path}/test.yml")
    assert out == ""


def test_offsets_inside_an_object_are_rebuilt(augment):
    _, new = map(json.loads, augment("nested-offsets.jsonl", None)[1].splitlines())
    assert (new["text"], new["annotation"]) == ("get me to Paris", {"entities": [[10, 15, "city"]]})


def test_a_column_that_would_go_stale_is_refused_unless_it_is_to_be_copied(augment):
    status, out, err = augment("integer-tags.jsonl", None)
    assert (status, out) == (2, "") and "--copy=tokens,ner_tags" in err
    _, out, _ = augment("integer-tags.jsonl", None, "--copy=tokens,ner_tags")
    assert [json.loads(line)["ner_tags"][5] for line in out.splitlines()] == [5, 5, 5]


def test_a_paraphrase_that_is_another_rows_text_is_left_out(augment):
    _, out, err = augment("cross-intent.yml", None)
    lines = (CASES / "cross-intent.yml").read_text().splitlines()
    assert out.splitlines() == [*lines[:5], "    - Cancel my order", *lines[5:]]
    assert "1 samples rejected: it is another row's text" in err


def test_a_named_encoding_is_read_and_written_as_utf8(augment):
    _, out, _ = augment("windows-1250.csv", None, "--encoding=cp1250")
    assert out.splitlines()[1] == "Please call Dvořák about the bill,call,1,0"


def test_a_job_that_was_begun_with_no_encoding_resumes_with_one(augment, tmp_path):
    output = f"--output={tmp_path}/out.csv"
    augment("a.csv", "text\nHi", output)
    assert augment("a.csv", "text\nHi\nBye", output, "--resume", "--encoding=cp1252")[0] == 0
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ["Hi,1,0", "Bye,2,0"]


def test_the_flag_names_other_columns(augment):
    table = f"text,mine\n{FLIGHT},O O O O B-a O B-b"
    _, out, _ = augment("a.csv", table, "--slots=mine")
    assert out.splitlines()[2:] == ["fly me to Berlin from Paris .,O O O B-b O B-a O,1,1"]


@pytest.mark.parametrize(
    ("name", "content", "flag", "message"),
    [
        ("a.csv", "text,mine\na,b", "--slots=mind", "did you mean 'mine'?"),
        ("a.csv", "text,mine\na,b", "--slots=mine", "'mine' holds no character offsets"),
        ("a.csv", "text,mine\na,b", "--copy=mind", "did you mean 'mine'?"),
        ("unquoted-comma.csv", None, "--n=1", "csv:3: the row does not part into 2 cells. Put"),
        ("a.jsonl", '{"text": "a"}\n{oops', "--n=1", "a.jsonl:2: it is not a JSON object"),
        ("a.csv", 'text,label\n"Hi\nsay "x" now",a', "--n=1", "a.csv:2: the row"),
        ("chat-field.jsonl", None, "--field=messages", "'messages' holds a list or an object"),
        ("a.jsonl", '{"text": {"en": "Hi"}}', "--n=1", "'text' holds a list or an object"),
        ("windows-1250.csv", None, "--n=1", "csv:2: its bytes are not UTF-8 text. Give --encoding"),
        ("mixed-encodings.csv", None, "--n=1", "csv:3: its bytes are not UTF-8 text"),
        ("mixed-encodings.csv", None, "--encoding=utf-8", "csv:3: its bytes are not utf-8 text"),
        ("a.yml", NLU, "--shard=0/2", "Leave out --shard"),
        ("a.yml", NLU, "--output=b.csv", "Name --output to match"),
    ],
)
def test_mistakes_are_named(augment, name, content, flag, message):
    status, out, err = augment(name, content, flag)
    assert (status, out) == (2, "") and message in err
