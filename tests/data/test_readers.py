import gzip

import pytest

from pg_jax import UserError
from pg_jax.data import readers
from pg_jax.data.examples import Example


def read(tmp_path, content, name="data.tsv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(readers.read_pairs(str(tmp_path / name), "en"))


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("plain.tsv", str.encode),
        ("zipped.tsv.gz", lambda text: gzip.compress(text.encode())),
        ("windows.tsv", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_quotes_and_null_are_ordinary_text(tmp_path, name, encode):
    assert read(tmp_path, encode('en\tes\n"Go\tnull\n\nYes.\t Sí. \n'), name) == [
        Example('"Go', "null", "en", "es"),
        Example("Yes.", "Sí.", "en", "es"),
    ]


def test_three_languages_give_every_pair_that_is_there(tmp_path):
    examples = read(tmp_path, "en\tes\tfr\na\tb\tc\nd\t\tf\n")
    assert [" ".join(e[:4]) for e in examples] == [
        "a b en es",
        "a c en fr",
        "b c es fr",
        "d f en fr",
    ]


def test_pair_files_take_labels_and_languages(tmp_path):
    assert read(tmp_path, "label\ttarget\tsource\n0\tb\ta\n") == [
        Example("a", "b", "en", "en", "0")
    ]
    assert read(tmp_path, "src\ttrg\na\tb\n", "x.de.tsv") == [Example("a", "b", "de", "de")]
    assert read(tmp_path, "src\ttrg\tis_duplicate\na\tb\tFalse\n", "x.en-es.tsv") == [
        Example("a", "b", "en", "es", "0")
    ]
    with_languages = "source\ttarget\tsource_lang\ttarget_lang\na\tb\tfr\tes\n"
    assert read(tmp_path, with_languages) == [Example("a", "b", "fr", "es")]


def test_captions_of_one_image_are_paired_in_a_ring(tmp_path, caplog):
    examples = read(tmp_path, "image_id\tcaption\n1\ta\n2\talone\n1\tb\n1\tc\n")
    assert [e.source + e.target for e in examples] == ["ab", "bc", "ca"]
    assert "skipped 1 rows that make no pair (line 3)" in caplog.text


def test_skipped_rows_are_reported(tmp_path, caplog):
    assert len(read(tmp_path, "en\tes\na\t\nb\tc\n\td\n")) == 1
    assert "skipped 2 rows that make no pair (line 2, 4)" in caplog.text


def test_globs_lists_and_languages_in_file_names(tmp_path):
    for name in ("a.fr.txt", "b.txt", "c.es"):
        (tmp_path / name).write_text(f"{name}\n \n")
    examples = readers.read_text(f"{tmp_path}/*.txt, {tmp_path}/c.es", "de")
    assert [e[1::2] for e in examples] == [("a.fr.txt", "fr"), ("b.txt", "de"), ("c.es", "es")]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "x.tsv", "x.tsv is empty"),
        ("id\ten\tes\n1\ta\tb\n", "x.tsv", "the column 'id' holds numbers"),
        ("Go.\tVe.\n", "x.tsv", "x.tsv:1: the header"),
        ("en\tes\na\tb\nc\td\te\n", "x.tsv", "x.tsv:3: 3 tab-separated fields"),
        (b"en\tes\na\tS\xed\n", "x.tsv", "x.tsv:2: this is not UTF-8"),
        ("source\ttarget\tsource_lang\na\tb\t<x>\n", "x.tsv", "x.tsv:2: '<x>' is not a language"),
        pytest.param("en\tes\n" + "a" * 1_000_001, "x.tsv", "x.tsv:2: the line is over", id="long"),
        pytest.param(gzip.compress(b"en\tes\na\tb\n")[:-9], "x.gz", "cannot be read", id="cut"),
    ],
)
def test_bad_files_are_refused_by_name_and_line(tmp_path, content, name, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, name)


def test_a_language_in_a_name_is_part_of_the_fingerprint(tmp_path):
    names = [tmp_path / name for name in ("a.txt", "b.txt", "a.es.txt")]
    for name in names:
        name.write_text("hola")
    first, renamed, spanish = (readers.fingerprint(str(name)) for name in names)
    assert first == renamed != spanish


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="No file matches"):
        list(readers.read_pairs(f"{tmp_path}/nowhere/*.tsv", "en"))
