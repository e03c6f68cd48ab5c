import json

import pytest
import yaml
from etils import epath
from hypothesis import given, settings
from hypothesis import strategies as st

from pg_jax.errors import UserError
from pg_jax.paraphrasing.documents.slots import inline
from pg_jax.paraphrasing.documents.slots.alignment import LOST, SWAPPED, SlotError
from pg_jax.paraphrasing.documents.slots.columns import AnnotatedRow, find_slot_columns
from pg_jax.paraphrasing.documents.slots.rasa import RasaFile

FLIGHT = "fly from [Paris](origin) to [Berlin](goal)"
TEXT, NEW = "fly from New York to Oslo", "to Oslo, from New York."


def rebuilt(row, paraphrase, field="text", asked=()):
    columns = find_slot_columns(lambda: [row], field, asked)
    return AnnotatedRow(row, columns).with_text(paraphrase)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (FLIGHT, "a flight to [Berlin](goal) from [Paris](origin)"),
        (FLIGHT, "go to [Berlin](goal), leaving [Paris](origin)"),
        (FLIGHT, "[Paris](origin) to [Berlin](goal), please"),
        ("rain in [Oslo](city) [today](day)", "[today](day)'s rain in [Oslo](city)"),
        ("add [ham](top) and [egg](top)", "add [egg](top) and [ham](top)"),
        ("rate it [5](mark) of [5](most)", "give it [5](mark) out of [5](most)"),
        ("add my song to [my](owner) list", "move my song to [my](owner) list"),
        ("[Al Bo](name) in [Al](city)", "in [Al](city), find [Al Bo](name)"),
        ("up at [time : 7 am] on [day : monday]", "on [day : monday], up at [time : 7 am]"),
        ('to [Oslo]{"entity": "city"}', 'into [Oslo]{"entity": "city"}!'),
        (
            'to [NY](city:New York) [a][{"entity": "b"}]',
            'at [NY](city:New York), [a][{"entity": "b"}]',
        ),
        (
            "at [noon](sys/time) on [monday](@sys.date)",
            "on [monday](@sys.date) at [noon](sys/time)",
        ),
        ("at [7](hour)[pm](half)", "by [7](hour)[pm](half)"),
        ("我想去[北京](city)", "带我到[北京](city)吧"),
    ],
)
def test_markup_is_put_back(source, expected):
    assert rebuilt({"text": source}, inline.plain(expected)) == {"text": expected}


@pytest.mark.parametrize(
    ("source", "paraphrase", "reason"),
    [
        (FLIGHT, "fly from Berlin to Paris", SWAPPED),
        (FLIGHT, "fly to Paris from Berlin", SWAPPED),
        (FLIGHT, "leave Berlin for Paris", SWAPPED),
        (FLIGHT, "fly between Paris and Berlin", SWAPPED),
        ("from [Paris](city) to [Berlin](city)", "from Berlin to Paris", SWAPPED),
        ("[Paris](a) to [Berlin](b)", "Berlin to Paris", SWAPPED),
        ("from the [port](a) to my [home](b)", "from my home to the port", SWAPPED),
        ("de la [gare](a) à la [plage](b)", "de la plage à la gare", SWAPPED),
        ("add my song to [my](owner) list", "in my list put my song", SWAPPED),
        (FLIGHT, "fly to Berlin", LOST),
        (FLIGHT, "fly from paris to Berlin", LOST),
        (FLIGHT, "fly from Paris to Berliners", LOST),
        (FLIGHT, "fly from Paris to Berlin, yes Berlin", LOST),
        (FLIGHT, "[fly](now) from Paris to Berlin", "brackets"),
    ],
)
def test_a_paraphrase_with_other_slots_is_rejected(source, paraphrase, reason):
    with pytest.raises(SlotError, match=reason):
        rebuilt({"text": source}, paraphrase)


@pytest.mark.parametrize(
    "text", ["see [docs](https://a.org)", "[a](../c.md)", "at [12: 30]", "[7]"]
)
def test_links_and_other_brackets_are_not_slots(text):
    assert inline.read(text) == (text, [])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("label", [[9, 17, "a"], [21, 25, "b"]], [[3, 7, "b"], [14, 22, "a"]]),
        ("spans", '[[9, 17, "a"], [9, 12, "b"]]', '[[14, 17, "b"], [14, 22, "a"]]'),
        ("Entities", "[(21, 25, 'b')]", "[(3, 7, 'b')]"),
        (
            "entities",
            [{"start": 9, "end": 18, "text": "New York ", "value": "NYC"}],
            [{"start": 14, "end": 22, "text": "New York", "value": "NYC"}],
        ),
        ("annot_utt", "fly from New York to [b : Oslo]", "to [b : Oslo], from New York."),
    ],
)
def test_a_column_is_written_as_it_was_read(name, before, after):
    assert rebuilt({"text": TEXT, name: before}, NEW) == {"text": NEW, name: after}


def test_tags_go_with_a_column_of_tokens_or_with_the_texts_own_words():
    tags, words = "O O B-a L-a O U-b", "to Oslo , from New York ."
    new_tags = "O U-b O O B-a L-a O"
    assert rebuilt({"text": TEXT, "slots": tags}, NEW) == {"text": words, "slots": new_tags}
    row = {"w": TEXT.split(), "t": tags.split()}
    expected = {"w": words.split(), "t": new_tags.split()}
    assert rebuilt(row, NEW, field="w", asked=["t"]) == expected
    assert rebuilt(row | {"text": TEXT}, NEW, asked=["t", "w"]) == expected | {"text": NEW}


def test_iob1_slots_that_come_together_stay_apart():
    assert rebuilt({"text": "x and y", "tags": "I-a O I-a"}, "x y")["tags"] == "I-a B-a"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"entities": [[9, 99, "a"]]}, "9 to 99 is no span of its 25 characters"),
        ({"entities": [{"start": "9", "end": 17}]}, "'9' to 17 is no span"),
        ({"entities": [{"start": 9, "end": 16, "text": "New York"}]}, "'New Yor', not 'New York'"),
        ({"entities": [[3, 4, "a"]]}, "is empty"),
        ({"tags": "O B-a"}, "in 'tags', it has 2 tags for 6 tokens"),
        ({"tags": "O B-a", "tokens": "fly Oslo"}, "'Oslo' is not the next"),
        ({"annot_utt": "go to [b : Oslo]"}, "differs from 'text'"),
    ],
)
def test_slots_that_do_not_fit_their_text_are_named(cells, message):
    with pytest.raises(SlotError, match=message):
        rebuilt({"text": TEXT} | cells, NEW)


WORDS = st.lists(
    st.sampled_from(["to", "from", "a", "Oslo", "7", "é", "😀", "京", ",", "x.y"]),
    min_size=1,
    max_size=2,
)
PARTS = st.lists(st.tuples(WORDS, st.sampled_from(["", "", "p", "q"])), min_size=2, max_size=5)


def test_any_rows_slots_point_at_their_values():
    accepted = []

    @settings(max_examples=150)
    @given(PARTS, st.randoms(use_true_random=True))
    def check(parts, random):
        text, row = "", {"entities": [], "tokens": [], "tags": []}
        for words, label in parts:
            value = " ".join(words)
            row["entities"] += [[len(text), len(text) + len(value), label]] * bool(label)
            row["tokens"] += words
            row["tags"] += [f"{'BI'[i]}-{label}" if label else "O" for i in range(len(words))]
            text += value + " "
        marked = [f"[{' '.join(w)}]({label})" if label else " ".join(w) for w, label in parts]
        row |= {"text": text.strip(), "annotation": " ".join(marked)}
        expected = sorted((" ".join(words), label) for words, label in parts if label)
        pieces = [" ".join(words) for words, _ in parts] + ["please"]
        pieces.insert(random.randrange(len(pieces)), pieces.pop(random.randrange(len(pieces))))
        try:
            new = rebuilt(row, " ".join(pieces))
        except SlotError as error:
            assert str(error) in (LOST, SWAPPED)
            return
        accepted.append(len(expected))
        assert sorted((new["text"][a:b], label) for a, b, label in new["entities"]) == expected
        tagged = []
        for token, tag in zip(new["tokens"], new["tags"], strict=True):
            if tag != "O":
                value = f"{tagged.pop()[0]} {token}" if tag[0] == "I" else token
                tagged.append((value, tag[2:]))
        assert sorted(tagged) == expected
        assert "".join(new["tokens"]) == new["text"].replace(" ", "")
        assert all(f"[{value}]({label})" in new["annotation"] for value, label in expected)

    check()
    assert sum(count > 1 for count in accepted) > 15


WITH_METADATA = """\
nlu:
- intent: greet
  examples:
  - text: |
      hi [Al](name)
    metadata:
      mood: good  # Checked.
  # The short one.
  - text: hey"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_rasa_examples_metadata_is_copied(tmp_path, end):
    source = WITH_METADATA.replace("\n", end)
    (tmp_path / "a.yml").write_bytes(source.encode())
    file = RasaFile(epath.Path(tmp_path / "a.yml"), "")

    def written(*more):
        parts = (file.lines(n, [row, *more]) for n, row in enumerate(file.rows(), 1))
        return file.header(()) + "".join(parts)

    assert written() == source
    new, mood = {"text": 'no: "#1"'}, {"metadata": {"mood": "good"}}
    examples = [{"text": "hi [Al](name)\n"} | mood, new | mood, {"text": "hey"}, new]
    assert yaml.safe_load(written(new)) == {"nlu": [{"intent": "greet", "examples": examples}]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("nlu:\n- intent: a\n\texamples: b", "a.yml:3: this is not YAML"),
        ("a: b\nc: \x07", "a.yml:2: this is not YAML: it has a control character"),
        (json.dumps({"stories": []}), "has no `intent:`"),
        ("nlu: &a [*a]", "has no `intent:`"),
    ],
)
def test_a_file_that_is_not_rasas_is_refused(tmp_path, content, message):
    (tmp_path / "a.yml").write_text(content)
    with pytest.raises(UserError, match=message):
        RasaFile(epath.Path(tmp_path / "a.yml"), "")


def test_a_row_with_no_annotations_gets_none():
    tagged = {"text": "to Oslo", "tokens": ["to", "Oslo"], "tags": ["O", "B-city"]}
    columns = find_slot_columns(lambda: [tagged], "text")
    for bare in ({}, {"tokens": None, "tags": ""}):
        row = AnnotatedRow({"text": "hello there"} | bare, columns)
        assert row.with_text("hi") == {"text": "hi"} | bare


def test_lists_as_pandas_writes_arrays():
    row = {"text": "it's in Oslo", "tokens": """["it's" 'in'\n 'Oslo']"""}
    new = rebuilt(row | {"tags": "['O' 'O' 'B-city']"}, "Oslo has it")
    assert (new["tokens"], new["tags"]) == ("['Oslo', 'has', 'it']", "['B-city', 'O', 'O']")


def test_brackets_beside_offsets_are_text():
    row = {"text": "[Agent: Bob] fly to Paris", "entities": [[20, 25, "city"]]}
    assert rebuilt(row, "[Agent: Bob] go to Paris")["entities"] == [[19, 24, "city"]]
