import contextlib
import csv
import json
import random

import pytest

from pg_jax.data import readers
from tests.helpers import ROOT

CASES = ROOT / "tests/cases"
TABLE = (
    'q1;q2;same\nOne two;"""Un"" 2";1\nOne two;"""Un"" 2";1\nHi;hi!;0\nA b c d;;1\nx y;'
    + "z " * 99
    + ";0"
)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "x.csv").write_text(TABLE)
    return [tmp_path / "x.csv", "--columns=q1,q2,same"]


def test_show_prints_json_lines(pg_jax, table):
    status, out, _ = pg_jax("data", "show", *table, "--limit=1", "--default-language=FR")
    names = ["source", "target", "source_lang", "target_lang", "label"]
    assert status == 0
    assert json.loads(out) == dict(zip(names, ["One two", '"Un" 2', "fr", "fr", "1"], strict=True))


def test_stats_count_what_is_there_and_what_a_config_would_drop(pg_jax, table):
    flags = ["data", "stats", *table, "--config=lm:tiny"]
    facts = json.loads(pg_jax(*flags, "--format=json")[1])
    assert facts.pop("lengths")["en"]["words"] == {"min": 1, "median": 2, "p95": 99, "max": 99}
    assert facts == {
        "examples": 4,
        "languages": {"en-en": 4},
        "labels": {"1": 2, "0": 2},
        "duplicates": 1,
        "identical_sides": 1,
        "skipped": {"a side is empty": 1},
        "config_drops": {
            "pairs that are repeats": 1,
            "pairs with identical sides": 1,
            "pairs over config.data.max_tokens=32": 1,
        },
    }
    assert "1 pairs that are repeats" in pg_jax(*flags)[1]


def test_filters_apply_to_the_commands_too(pg_jax, table):
    _, out, err = pg_jax("data", "show", *table, "--same-numbers")
    assert len(out.splitlines()) == 2 and "Left out 2 where" in err and "mismatched numbers" in err


def test_split_text_keeps_its_language(pg_jax, tmp_path):
    (tmp_path / "x.es.txt").write_text("".join(f"Hola {i}.\n" for i in range(40)))
    assert pg_jax("data", "split", tmp_path / "x.es.txt", f"--output={tmp_path}")[0] == 0
    assert [e.target_lang for e in readers.read(f"{tmp_path}/test.tsv", content="text")] == [
        "es"
    ] * 2


def split(pg_jax, tmp_path, header, rows, *flags):
    (tmp_path / "x.tsv").write_text("\n".join(map("\t".join, [header.split(), *rows])))
    status, _, err = pg_jax("data", "split", tmp_path / "x.tsv", f"--output={tmp_path}/out", *flags)
    assert status == 0, err
    parts = {path.stem: list(readers.read(str(path))) for path in (tmp_path / "out").iterdir()}
    everything = [example for part in parts.values() for example in part]
    assert sorted(everything) == sorted(readers.read(str(tmp_path / "x.tsv")))
    return parts


def split_rows(pg_jax, tmp_path, *flags):
    sizes = "--test=1", "--validation=0"
    status, _, err = pg_jax("data", "split", *flags, *sizes, f"--output={tmp_path}/out")
    assert status == 0 and "ignoring" not in err, err
    rows = []
    for part in (tmp_path / "out").iterdir():
        with part.open(newline="") as file:
            found = list(csv.DictReader(file, delimiter="\t"))
        assert len(list(readers.read(str(part), content="any"))) >= len(found)
        rows += found
    return sorted(rows, key=lambda row: row["id"])


def test_split_keeps_every_column_of_every_file(pg_jax, tmp_path):
    record = '{"id": 5, "q": "Hi.", "r": "Hello.", "input": "a\\tb", "meta": {"p": [1.50]}}'
    (tmp_path / "x.jsonl").write_text(record)
    files = CASES / "extra-columns.csv", tmp_path / "x.jsonl"
    *rows, last = split_rows(pg_jax, tmp_path, *files, "--columns=q,r")
    with files[0].open() as file:
        for row, original in zip(rows, csv.DictReader(file), strict=True):
            assert row.items() >= original.items() and row["meta"] == ""
    assert (last["source"], last["domain"]) == ("Hi.", "")
    assert (last["original_input"], last["meta"]) == ("a\tb", '{"p": [1.50]}')


def test_split_keeps_grades(pg_jax, tmp_path):
    (tmp_path / "x.csv").write_text("id,src,trg,label\n1,a,b,4.5\n2,c,d,2")
    rows = split_rows(pg_jax, tmp_path, tmp_path / "x.csv", "--label-threshold=4")
    assert [(row["label"], row["original_label"]) for row in rows] == [("1", "4.5"), ("0", "2")]


def test_split_keeps_a_labelled_text_whole(pg_jax, tmp_path):
    (tmp_path / "x.csv").write_text("id,text,label\n1,It broke.  Help me.,fault\n2,Thanks.,other")
    rows = split_rows(pg_jax, tmp_path, tmp_path / "x.csv")
    expected = [("It broke.  Help me.", "fault"), ("Thanks.", "other")]
    assert [(row["text"], row["label"]) for row in rows] == expected


def test_split_refuses_to_lose_a_row(pg_jax, tmp_path):
    status, _, err = pg_jax("data", "split", CASES / "unquoted-comma.csv", f"--output={tmp_path}")
    assert status == 2 and "csv:3: the row does not part" in err and not list(tmp_path.iterdir())


def test_the_question_about_a_label_gives_an_answer_that_works(pg_jax):
    show = "data", "show", CASES / "unread-label.tsv"
    answer = "source=sentence1,target=sentence2,label=noisy_label"
    status, out, err = pg_jax(*show)
    assert (status, out) == (2, "") and answer in err
    out = pg_jax(*show, f"--columns={answer}")[1]
    assert [json.loads(line)["label"] for line in out.splitlines()] == ["0", "1", "0"]


def assert_no_leak(parts):
    """A sentence's last word names its meaning."""
    meanings = [
        {side.split()[-1] for e in parts[name] for side in e[:2]}
        for name in ("train", "validation", "test")
    ]
    assert all(meanings) and sum(map(len, meanings)) == len(set.union(*meanings))


def test_duplicates_are_split_by_connected_group(pg_jax, tmp_path):
    rng = random.Random(0)
    chains = [(f'"{a}" {i}', f"{b} {i}", "1") for a, b in ("aB", "bC", "cD") for i in range(200)]
    others = [(f"a {rng.randrange(200)}", f"d {rng.randrange(200)}", "0") for _ in range(100)]
    parts = split(
        pg_jax, tmp_path, "src trg label", chains + others, "--test=30", "--validation=0.1"
    )
    assert_no_leak(parts)
    assert (
        30 <= len(parts["test"]) < 40 and 70 <= len(parts["validation"]) < 80 and parts["withheld"]
    )


def test_a_huge_group_stays_in_train(pg_jax, tmp_path):
    rows = [(f"a {i}", f"a {i + 1}") for i in range(700)] + [
        (f"b {i}", f"c {i}") for i in range(300)
    ]
    parts = split(pg_jax, tmp_path, "src trg", rows, "--test=0.2")
    assert (len(parts["test"]), len(parts["validation"])) == (200, 50)


def test_translations_are_split_by_sentence_across_language_pairs(pg_jax, tmp_path):
    rows = [(f"en {i}", f"es {i}", f"fr {i}") for i in range(200)]
    assert_no_leak(split(pg_jax, tmp_path, "en es fr", rows))


def test_captions_are_split_by_image_and_a_seed_changes_the_split(pg_jax, tmp_path):
    rows = [(str(i), f"{word} {i}") for word in "abcde" for i in range(100)]
    parts = split(pg_jax, tmp_path, "image_id caption", rows)
    assert_no_leak(parts)
    assert sorted(map(len, parts.values())) == [25, 25, 450]
    status, _, err = pg_jax("data", "split", tmp_path / "x.tsv", f"--output={tmp_path}/out")
    assert status == 2 and "train.tsv exists" in err
    (tmp_path / "out").rename(tmp_path / "first")
    assert split(pg_jax, tmp_path, "image_id caption", rows, "--seed=1")["test"] != parts["test"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["shwo"], "did you mean data show"),
        (["show", "--columns=q1"], "must name a source and a target"),
        (["show", "--columns=q1,q3"], "no header names its pairs"),
        (["show", "--columns=1,9"], "columns 1 to 3"),
        (["show", "--encoding=latin99"], "no encoding"),
        (["stats", "--config.seed=1"], "needs a --config"),
        (["split", "--output=x", "--by=image"], "needs captions"),
        (["split", "--output=x", "--test=99"], "Nothing is left"),
    ],
)
def test_mistakes_are_named(pg_jax, table, flags, message):
    status, out, err = pg_jax("data", flags[0], *table, *flags[1:])
    assert (status, out) == (2, "") and message in err


def test_stats_account_for_every_label(pg_jax, tmp_path):
    (tmp_path / "x.csv").write_text("src,trg,label" + "".join(f"\na,b,{i}.5" for i in range(300)))
    _, out, _ = pg_jax("data", "stats", tmp_path / "x.csv")
    assert out.count(" 1 labelled ") == 256 and "44 with 44 other labels" in out
    _, out, _ = pg_jax("data", "stats", tmp_path / "x.csv", "--label-threshold=200")
    assert "100 labelled '1'" in out and "200 labelled '0'" in out


def test_a_files_name_cannot_steer_the_terminal(pg_jax, tmp_path):
    (file := tmp_path / "a\x1b[2J\x9b\r.csv").write_text("src,trg\na,b")
    status, _, err = pg_jax("data", "show", file)
    assert (status, err) == (0, f"Reading {tmp_path}/a\\x1b[2J\\x9b\\r.csv.\n")


@pytest.mark.parametrize("command", ["show", "stats"])
def test_a_full_disk_is_reported(pg_jax, table, command):
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):
        status, _, err = pg_jax("data", command, *table)
    assert status == 74 and "The output cannot be written: No space left on device" in err


@pytest.mark.parametrize(
    ("flag", "meant"),
    [
        ("--steps=5", "--config.train.steps?"),
        ("--train.steps=5", "--config.train.steps?"),
        ("--learning-rate=1", "--config.optimizer.learning_rate?"),
        ("--cordinator=a", "--coordinator?"),
    ],
)
def test_a_config_key_given_as_a_flag_is_pointed_to(pg_jax, tmp_path, flag, meant):
    status, _, err = pg_jax("train", "--config=lm:tiny", f"--workdir={tmp_path}", flag)
    assert status == 2 and f"did you mean {meant}" in err
