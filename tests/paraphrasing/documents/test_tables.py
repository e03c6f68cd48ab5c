"""The rows that `augment` reads from a table, and how it writes them back."""

import csv
import gzip
import io

import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from pg_jax import UserError
from pg_jax.data import files, readers
from pg_jax.data.formats import Reading
from pg_jax.paraphrasing.documents.tables import Table


@pytest.fixture
def table(tmp_path):
    def open_table(content, name="a.csv", **reading):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(epath.Path(tmp_path / name), "text", Reading(**reading))

    return open_table


def written(table):
    rows = (row | {"n": 1} for row in table.rows() if isinstance(row, dict))
    return table.header(["n"]) + "".join(map(table.line, rows))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('text\nHi, you\nDear Sir,\n"a, b"\n', 'text,n\n"Hi, you",1\n"Dear Sir,",1\n"a, b",1\n'),
        ('text\n"Hi", he said\n', 'text,n\n"""Hi"", he said",1\n'),
        ("text,label,note\nHi,a\nBye\n", "text,label,note,n\nHi,a,,1\nBye,,,1\n"),
        ('text,label,note\n"Hi\nyou",a\n', 'text,label,note,n\n"Hi\nyou",a,,1\n'),
        ("id,,text,,label\n1,x,Hi,y,a\n", "id,,text,,label,n\n1,x,Hi,y,a,1\n"),
        ("text,note,note\nHi,a,b\n", "text,note,note,n\nHi,a,b,1\n"),
        ("text,,,\nHi,,a note,\nBye,,,\n", "text,,,n\nHi,,a note,1\nBye,,,1\n"),
        ("text;;\nHi, you;;\n", "text;n\nHi, you;1\n"),
        ("id,text\n1,Hi\n\ufeffid,text\n2,Bye\n", "id,text,n\n1,Hi,1\n2,Bye,1\n"),
        ("Export, May\n\nid,text\n1,Hi\n", "id,text,n\n1,Hi,1\n"),
        ("Export\nBy me\nid,text\n1,Hi\n", "id,text,n\n1,Hi,1\n"),
    ],
)
def test_ordinary_tables_keep_all_their_cells(table, content, expected):
    assert written(table(content)) == expected


def test_rows_that_are_left_out_or_filled_up_are_named(table, caplog):
    found = table("id,text\nid,text\n1,a\n2\n3\n")
    assert list(found.rows()) == list(found.rows())
    assert next(found.rows()) == "the header is repeated"
    assert caplog.text.count("of 2 cells") == 1 and "a.csv:4: the row has 1 of 2" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "message,type\nHi.,voice\nWhere is my card?,text\n",
        "message,type\nWhere is my card?,text\n",
        "message;type\n\nHi.;voice\n\nWhere is my card?;text\n",
        "message\nHi.\ntext\n",
    ],
)
def test_a_row_is_not_taken_for_the_header(table, content):
    with pytest.raises(UserError, match=r"no field 'text'.*--field=.*begin \['message'"):
        table(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_only_plain_utf8_comes_back_without_a_byte_order_mark(table, encoding):
    output = written(table("text\nUn café, s'il vous plaît\n".encode(encoding), encoding="cp1252"))
    assert output == "\ufeff" * (encoding != "utf-8") + 'text,n\n"Un café, s\'il vous plaît",1\n'


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz"])
def test_an_endless_line_is_refused(table, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_COPIED_LINE", 1000)
    with pytest.raises(UserError, match=":1: the line is over 1,000 characters"):
        table(gzip.compress(b"a" * 2000), name)


def test_a_number_beyond_any_decimal_is_a_bad_row(table):
    with pytest.raises(UserError, match=r"a\.jsonl:2: it is not a JSON object"):
        table('{"text": "a"}\n{"text": 1e999999999999999999999}', "a.jsonl")


@given(st.lists(st.sampled_from([*',,;\t""\n\n\r \0é1', "text", "paraphrase", "en", "es"])))
def test_any_content_ends_in_whole_rows_or_a_refusal(tmp_path_factory, pieces):
    path = epath.Path(tmp_path_factory.getbasetemp() / "any.csv")
    path.write_bytes(("text," + "".join(pieces)).encode())
    try:
        found = Table(path, "text", Reading(delimiter=","))
        rows = [[*row.values(), "1"] for row in found.rows() if isinstance(row, dict)]
        assert list(csv.reader(io.StringIO(written(found), newline="")))[1:] == rows
        assert all(example.target for example in readers.read(str(path), content="any"))
    except UserError as error:
        assert "any.csv" in str(error)


def test_a_row_with_a_stray_comma_is_not_the_header(table):
    with pytest.raises(UserError, match="--field"):
        table("message,type\nHi.,voice\nHello, where is my card?,text\n")
