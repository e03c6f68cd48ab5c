import csv
import io
import json

import pytest

from pg_jax import Paraphraser

TEXTS = ["My dad buys a boat again.", "", "The kid wants a car."]


@pytest.fixture
def augment(pg_jax, tiny_run, tmp_path):
    def run(name, content, *flags):
        (tmp_path / name).write_bytes(content.encode())
        return pg_jax("augment", tmp_path / name, f"--model={tiny_run}", "--n=2", *flags)

    return run


def expected_rows(model, extras):
    rows = zip(TEXTS, Paraphraser.load(str(model)).paraphrase(TEXTS, n=2), extras, strict=True)
    return [
        [extra, text, number, rank]
        for number, (source, outputs, extra) in enumerate(rows, 1)
        for rank, text in enumerate([source, *outputs])
    ]


@pytest.mark.parametrize(
    ("name", "dialect", "extras"),
    [
        ("a.csv", {}, ['a, "b"\r\nc', "007", "-1\r"]),
        ("a.tsv", {"delimiter": "\t", "quoting": csv.QUOTE_NONE, "quotechar": None}, '"é0'),
    ],
)
def test_other_columns_come_along_unchanged(augment, tiny_run, name, dialect, extras):
    table = io.StringIO()
    csv.writer(table, **dialect).writerows([("id", "q"), *zip(extras, TEXTS, strict=True)])
    status, out, err = augment(name, "\ufeff" + table.getvalue(), "--field=q")
    header, *rows = csv.reader(io.StringIO(out, newline=""), **dialect)
    assert status == 0 and header == ["\ufeffid", "q", "source_row", "paraphrase_rank"]
    assert rows == [list(map(str, row)) for row in expected_rows(tiny_run, extras)]
    assert "3 rows read" in err and "4 paraphrases written" in err
    assert "1 rows with no paraphrase: it is empty" in err and "samples rejected: " in err


def test_a_spreadsheets_export_is_read_and_keeps_its_delimiter(pg_jax, tiny_run, tmp_path):
    content = f'Report;\r\n\r\nNote;TEXT\r\n"é; b";{TEXTS[0]}\r\n;\r\n"open;\r\n'
    (tmp_path / "a.csv").write_bytes(content.encode("utf-16"))
    _, out, err = pg_jax("augment", tmp_path / "a.csv", f"--model={tiny_run}", "--n=1")
    header, source, paraphrase, last = csv.reader(io.StringIO(out), delimiter=";")
    assert header[:2] == ["\ufeffNote", "TEXT"] and source == ["é; b", TEXTS[0], "1", "0"]
    assert paraphrase[::2] == ["é; b", "1"] and last == ['"open', "", "2", "0"]
    assert "1 lines above the header" in err


def test_jsonl_keeps_its_values(augment, tiny_run):
    extras = [{"a": [1.5, None]}, 10**30, "\ud800"]
    lines = [json.dumps({"id": id, "text": text}) for id, text in zip(extras, TEXTS, strict=True)]
    status, out, _ = augment("a.jsonl", "\n".join([*lines, '{"text": null}']))
    *rows, last = (list(json.loads(line).values()) for line in out.splitlines())
    assert status == 0 and rows == expected_rows(tiny_run, extras) and last == [None, 4, 0]


def test_each_row_keeps_its_own_slots_and_not_its_neighbours(augment, tiny_run):
    model, values = Paraphraser.load(str(tiny_run)), ["dad", "buys"]
    rows = [TEXTS[0].replace(value, f"[{value}](x)") for value in values]
    _, out, _ = augment("a.tsv", "\n".join(["text", *rows]))
    written = [line.split("\t") for line in out.splitlines()[1:]]
    for number, value in enumerate(values, 1):
        (outputs,) = model.paraphrase(TEXTS[:1], n=2, keep=[value])
        expected = [text.replace(value, f"[{value}](x)") for text in [TEXTS[0], *outputs]]
        assert outputs and [text for text, row, _ in written if row == str(number)] == expected


def test_jsonl_numbers_keep_their_digits(augment):
    cell = '"x": 12345678901234567.10'
    assert cell in augment("a.jsonl", f'{{"text": "", {cell}}}')[1]


def test_a_test_sets_sentences_stay_out_as_sources_and_as_outputs(augment, tiny_run, tmp_path):
    first, second = Paraphraser.load(str(tiny_run)).paraphrase(TEXTS[:1], n=2)[0]
    (tmp_path / "test.tsv").write_text(f"source\ttarget\n{first.upper()}\t{TEXTS[2]}\n")
    _, out, err = augment(
        "a.csv", f"text\n{TEXTS[0]}\n{TEXTS[2]}", f"--exclude={tmp_path}/test.tsv"
    )
    assert out.splitlines()[1:] == [f"{TEXTS[0]},1,0", f"{second},1,1"]
    assert (
        "1 rows left out: it is in --exclude" in err and "1 samples rejected: in --exclude" in err
    )


@pytest.mark.parametrize("rows", ["q;label\nHi, you there;a\n", 'q,label\n"Hi,\nyou\nthere",a\n'])
def test_a_test_set_is_read_as_it_was_saved(augment, tmp_path, rows):
    (tmp_path / "test.csv").write_text(rows)
    _, out, _ = augment("a.tsv", "text\nhi you there", f"--exclude={tmp_path}/test.csv")
    assert len(out.splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "content", "flag", "message"),
    [
        ("a.csv", "id,Txt\n1,a", "--field=text", "did you mean --field='Txt'?"),
        ("a.jsonl", '{"txt": "a"}', "--field=text", "did you mean --field='txt'?"),
        ("a.csv", "text,source_row\na,1", "--field=text", "already has source_row"),
        ("a.csv", "text,text\na,b", "--field=text", "each column once"),
        ("a.tsv", 'text\na\n"b"', "--field=text", "a.tsv:3: its quotes may be quoting"),
        ("a.xlsx", "", "--field=text", "must be named"),
        ("a.csv", "text\na", "--output=b.jsonl", "Name --output to match"),
        ("a.csv", "text\na", "--shard=2/2", "from 0 to n - 1"),
        ("a.csv", "text\na", "--resume", "needs --output"),
    ],
)
def test_mistakes_are_named(augment, name, content, flag, message):
    status, out, err = augment(name, content, flag)
    assert (status, out) == (2, "") and message in err
