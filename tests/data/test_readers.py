import bz2
import gzip
import json
import lzma

import pytest

from pg_jax import UserError
from pg_jax.data import readers
from pg_jax.data.examples import Example
from pg_jax.data.formats import Reading
from pg_jax.text import languages

A, B = 'Is "null" a word, or not?', "null"
QUOTED = '"Is ""null"" a word, or not?"'
TMX = """<?xml version="1.0"?>{}<tmx version="1.4"><header srclang="en"/><body>
<tu><prop type="x">no</prop><tuv xml:lang="en-US"><seg>{} </seg></tuv>
<tuv lang="ES"><seg>Sí.</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Alone.</seg></tuv></tu></body></tmx>"""


@pytest.fixture
def read(tmp_path):
    def run(files, content="pairs", **options):
        files = files if isinstance(files, dict) else {"x.tsv": files}
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        spec = ",".join(str(tmp_path / name) for name in files)
        return list(readers.read(spec, Reading(**options), content))

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "quora.tsv",
            f"id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n0\t1\t2\t{QUOTED}\t{B}\t0",
        ),
        ("kaggle.csv", f'"id","question1","question2","is_duplicate"\n"0",{QUOTED},"{B}","0"\n'),
        ("msr.txt", f"\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\r\n0\t1\t2\t{A}\t{B}\r\n"),
        ("paws.tsv", f"id\tsentence1\tsentence2\tlabel\n1\t{A}\t{B}\tFalse\n"),
        ("a.jsonl", json.dumps({"trg": B, "src": A, "label": 0.0, "more": [1]})),
        ("a.csv.bz2", bz2.compress(f"Text,Paraphrase,label\n{QUOTED},{B},0.00".encode())),
        (
            "a.jsonl.xz",
            lzma.compress(json.dumps({"text": A, "paraphrase": B, "label": 0}).encode()),
        ),
        ("unnamed.csv", f"source,,target,,label,,\n{QUOTED},,{B},,0,,a note"),
        ("short.csv", f"label,source,target,note\n0,{QUOTED},{B}"),
        ("lines.json", json.dumps({"source": A, "target": B, "label": False}) + "\n{}"),
        ("list.jsonl", json.dumps([{"source": A, "target": B, "label": 0}], indent=1)),
        # The bytes are part of the test's name, on which all workers must agree.
        ("a.tsv.gz", gzip.compress(f"Label\tTARGET\tSource\r0\t{B}\t{A}\r".encode(), mtime=0)),
    ],
)
def test_each_format_of_pairs_gives_the_same_example(read, name, content):
    assert read({name: content}) == [Example(A, B, "en", "en", "0")]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"c.en-es.en": "Go\ron.\n\n", "c.en-es.es": "Sí."}, {}),
        ({"c.eng.gz": gzip.compress(b"Go on."), "c.spa.txt": "Sí.".encode("utf-16")}, {}),
        ({"spa.txt": "Go on.\tSí.\n"}, {}),
        ({"my_spa.txt": "Go on.\tSí.\tCC-BY 2.0 (France) Attribution: tatoeba.org\n"}, {}),
        ({"c.en-es.tsv": "Go on.\tSí.\n"}, {}),
        ({"c.tsv": "ID\tEN-us\tspa\tnotes\n7\tGo on.\tSí.\tok\n"}, {}),
        ({"c.csv": "key,id,en,es,is_good\nk,log_in,Go on.,Sí.,yes\nkey,id,en,es,is_good"}, {}),
        ({"c.csv": '"en", "es"\n"Go on.", "Sí."'}, {"encoding": "cp1251"}),
        ({"c.en-es.csv": "English,Spanish\nsource,target\nGo on.,Sí."}, {"columns": "2,1"}),
        ({"c.en-es.src": "Go on.", "c.en-es.tgt": "Sí."}, {}),
        ({"c.csv": "Spanish;English\nSí.;Go on.\n"}, {}),
        ({"c.jsonl": '{"translation": {"en": "Go on.", "es": "Sí."}}'}, {}),
        ({"c.tsv": "source\ttarget\tsource_lang\ttarget_lang\nGo on.\tSí.\teng\tES\n"}, {}),
        ({"c.en.es.tsv": "src\ttrg\nGo on.\tSí.\n"}, {}),
        ({"c.csv": "mine,x,theirs\nGo on.,1,Sí.\n"}, {"columns": "en=Mine,es=theirs"}),
        ({"c.dat": "Sí.|1|Go on.\n"}, {"columns": "en=3,es=1"}),
        ({"c.tmx": TMX.format("", "Go <bpt>&lt;b&gt;</bpt>on<ept>&lt;/b&gt;</ept>.")}, {}),
        ({"c.tmx": TMX.format('<!DOCTYPE tmx SYSTEM "tmx14.dtd">', "<hi>Go</hi> on.")}, {}),
    ],
)
def test_each_format_of_translations_gives_the_same_example(read, files, options):
    assert read(files, **options) == [Example("Go on.", "Sí.", "en", "es")]


def test_three_languages_give_every_pair_that_is_there(read):
    table = read("en\tes\tfr\na\tb\tc\nd\t\tf\n")
    assert [" ".join(e[:4]) for e in table] == ["a b en es", "a c en fr", "b c es fr", "d f en fr"]
    assert read({"x.en": "a\nd\n", "x.es": "b\n\n", "x.fr": "c\nf\n"}) == table


def test_two_varieties_of_a_language_are_a_pair_only_by_themselves(read):
    found = read({"x.csv": "en,zh-CN,zh-TW\nCar,车,車\n,门,門\n"})
    assert [e[:4] for e in found] == [("Car", "车", "en", "zh"), ("Car", "車", "en", "zh")]
    assert read("en-GB\ten-US\nlorry\ttruck") == [Example("lorry", "truck", "en", "en")]


def test_columns_that_plain_text_has_no_use_for_are_pointed_out(read, caplog):
    assert read({"x.csv": "text,target\nHello.,Hi."}, "any") == [Example("", "Hello.", "en", "en")]
    assert "ignoring the columns ['target']. It is read as plain text" in caplog.text


def test_an_unnamed_column_does_not_hide_rare_languages(read):
    assert read({"x.csv": "haw,en,\nAloha,Hello,a note"}) == [
        Example("Hello", "Aloha", "en", "haw")
    ]


def test_records_have_no_numbered_columns(read):
    with pytest.raises(UserError, match="no keys name its pairs"):
        read({"x.jsonl": '{"q": "a", "r": "b"}'}, columns="q,2")


def test_names_may_hold_commas(read, tmp_path):
    (tmp_path / "Pairs").mkdir()
    files = {"Pairs, final.csv": "src,trg\na,b", "c,d,e.csv": "src,trg\nc,d"}
    assert [example.source for example in read(files)] == ["a", "c"]


def test_source_and_target_files_are_paraphrases(read):
    assert read({"x.tgt": "b", "x.src": "a"}, default_language="deu") == [
        Example("a", "b", "de", "de")
    ]


def test_words_that_spell_languages_are_no_header_in_a_file_without_one(read):
    assert len(read({"words.en-es.tsv": "be\tser\nmy\tmi\nhouse\tcasa\n"})) == 3
    assert len(read({"prose.de.txt": "Ja, so\nNein, anders\n"}, "any")) == 2


def test_lines_that_one_quoted_row_may_have_swallowed_are_pointed_out(read, caplog):
    assert len(read({"x.csv": 'source,target\na,"Open\nc,d\ne,size 5"\n'})) == 1
    assert "x.csv:2: 3 lines are read as one quoted row" in caplog.text


def test_captions_of_one_image_are_paired_in_a_ring(read, caplog):
    rows = [(1, "a"), (2, "alone"), (1, "b"), (1, "c")]
    table = read("image_id\tcaption\n" + "".join(f"{i}\t{text}\n" for i, text in rows))
    assert [e.source + e.target + e.image_id for e in table] == ["ab1", "bc1", "ca1"]
    assert "skipped 1 where an image has only one caption (line 3)" in caplog.text
    annotations = [{"image_id": i, "id": 9, "caption": f" {text}\n"} for i, text in rows]
    assert read({"c.json": json.dumps({"images": [], "annotations": annotations})}) == table


def test_text_is_split_into_sentences_in_the_language_of_its_name(read):
    files = {
        "a.fr.txt": "Oui. Non !\n \n",
        "b.txt": "en,es",
        "c.jsonl": '{"text": "Ja. So ist es."}',
    }
    found = [f"{e.target_lang} {e.target}" for e in read(files, "text", default_language="de")]
    assert found == ["fr Oui.", "fr Non !", "de en,es", "de Ja.", "de So ist es."]


def test_each_skipped_row_is_counted_by_reason(read, caplog):
    rows = [
        "Title",
        "source\ttarget\tlabel",
        "a\t\t1",
        "é\té\t1",
        "",
        "a\tb\t1\tc",
        "\tb\t1",
        "a\tb\t",
    ]
    assert (
        len(
            read(
                "\n".join(rows).encode() + b"\na\xff\tb\t1" + b"\nw\tx\ty\tz" * 6, encoding="utf-8"
            )
        )
        == 1
    )
    for report in [
        "1 where it is above the header (line 1)",
        "2 where a side is empty (line 3, 7)",
        "7 where the row does not part into 3 cells (line 6, 10, 11, 12, 13, ...)",
        "1 where the label is empty (line 8)",
        "1 where its bytes are not text",
    ]:
        assert report in caplog.text


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252", "mac-roman", "gbk", "utf-16-le"])
def test_no_encoding_is_guessed_and_one_option_serves_files_in_utf8_too(read, encoding):
    table = "source,target\n" + "Go.,Leave.\n" * 7000 + "The café.,A café."
    files = {"a.csv": table.encode(encoding), "b.csv": table}
    with pytest.raises(UserError, match=r"a\.csv(:7002)?: its bytes are not UTF-8.*--encoding"):
        read(files)
    assert [e.target for e in read(files, encoding=encoding)][7000::7001] == ["A café."] * 2


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", "0 1 0"),
        ("x", "1 1 1"),
        ("", "1 0 1"),
        ("x", "TRUE FALSE N/A"),
        ("x", "Y N Y"),
        ("x", "4.2 0.5 3"),
        ("x", "neutral entailment contradiction"),
        ("x", "paraphrase not_paraphrase paraphrase"),
        ("human_score", "80 15 99"),
    ],
)
def test_a_column_that_may_be_the_label_is_asked_about(read, name, cells):
    rows = [["a", "b", cell] for cell in cells.split()]
    table = "\n".join(map("\t".join, [["source", "target", name], *rows]))
    records = json.dumps([{"q": a, "r": b, name: cell} for a, b, cell in rows])
    for files, option in [(table, ""), ({"x.json": records}, "q,r")]:
        with pytest.raises(UserError, match=r"say which pairs are paraphrases.*label=none"):
            read(files, columns=option)
        assert [e.label for e in read(files, columns=f"{option},label=none")] == ["1"] * 3


def test_a_file_with_no_header_is_asked_about_by_number(read):
    with pytest.raises(UserError, match="source=1,target=2,label=3"):
        read("a\tb\t1\nc\td\t0", columns="1,2")


def test_ids_years_and_topics_are_not_asked_about(read):
    rows = "".join(f"\n{i}\t{i + 1}\t7\ta\tb\t202{i}\t{topic}" for i, topic in enumerate("xyx"))
    assert len(read("\trow\tqid\tsource\ttarget\tyear\ttopic" + rows)) == 3


def test_an_unclosed_quote_swallows_no_row(read):
    examples = read({"x.csv": 'source,target\n"Go,a\nb,c\nd,"e, f"\n'})
    assert [e[:2] for e in examples] == [('"Go', "a"), ("b", "c"), ("d", "e, f")]


def test_an_option_settles_what_is_ambiguous(read):
    russian = "en\tru\nThis is my house.\tЭто мой дом, и я живу здесь давно.\n".encode("cp1251")
    with pytest.raises(
        UserError, match=r"x\.tsv:2: its bytes are not UTF-8 text\. Give --encoding"
    ):
        read(russian)
    assert read(russian, encoding="cp1251")[0].target.startswith("Это мой дом")
    doubtful = 'en\tes\na\tb\n"Hi"\tHola\n'
    with pytest.raises(UserError, match=r"x\.tsv:3: its quotes may be quoting.*--quoting"):
        read(doubtful)
    assert [read(doubtful, quoting=way)[1].source for way in ("csv", "none")] == ["Hi", '"Hi"']


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("\n", "x.tsv is empty"),
        ("en\tes\n", "x.tsv holds no example"),
        ("Go.\tVe.\n", r"it begins \['Go.', 'Ve.'\].\nGive --columns"),
        ("source\tsrc\ttarget\na\tb\tc", "two columns for the source"),
        ({"x.en": "Go.\n"}, "For Moses files, name both"),
        ({"x.en": "a\nb\nc\n", "x.es": "a\nb\n"}, r"x\.en has 3 and .*x\.es has 2"),
        ({"x.jsonl": '{"a": 1, "b": 2}'}, r"they are \['a', 'b'\]"),
        ({"x.jsonl": '{"src":1,"trg":2}\n' * 1000 + '{"label":0}'}, "x.jsonl:1001: the keys"),
        pytest.param({"x.csv": 'src,trg\na,"b' + "\nc" * 1000 + '"'}, "csv:2: a quote", id="quote"),
        ({"x.jsonl": ""}, "x.jsonl holds no record"),
        ({"x.json": '{"annotations": ['}, "x.json is not JSON"),
        ({"x.tmx": TMX.format("", "a")[:-9]}, "not well-formed"),
        ({"x.tmx": TMX.format("", "a" * 4_100_000)}, "x.tmx:2: no translation unit ends"),
        ({"x.xlsx": b"PK\3\4\0\0\0"}, "a zip archive or a spreadsheet. Unpack it"),
        ({"x.tmx": b"\x28\xb5\x2f\xfd"}, "compressed. Unpack it"),
        ({"x.gz": gzip.compress(bytes(257) + b"ustar\x0000")}, "a tar archive"),
        ({"x.xz": lzma.compress(b"en\tes\na\tb\n")[:20] + bytes(40)}, "cannot be read"),
        ({"x.csv": "message,type\nHi.,voice\nWhere?,text\nBye.,voice"}, "no header names"),
        ({"x.csv": "en,es," * 200 + "\n" + "a," * 400}, "over 256 columns of text"),
        pytest.param({"x.csv": "c," * 2000 + "\nsrc,trg\na,b"}, "no header names", id="wide"),
        ({"x.gz": gzip.compress(b"en\tes\na\tb\n")[:-9]}, "cannot be read"),
        pytest.param("en\tes\n" + "a" * 1_000_001, "x.tsv:2: the line is over", id="long"),
    ],
)
def test_bad_files_are_refused_by_name(read, files, message):
    with pytest.raises(UserError, match=message):
        read(files)


@pytest.mark.parametrize("doctype", ['[<!ENTITY e SYSTEM "{}">]', 'SYSTEM "{}"'])
def test_no_entity_is_read_from_another_file(read, tmp_path, doctype):
    (other := tmp_path / "other.dtd").write_text('<!ENTITY e "outside">')
    with pytest.raises(UserError, match=r"x\.tmx:\d: the entity &e; is not expanded"):
        read({"x.tmx": TMX.format(f"<!DOCTYPE tmx {doctype.format(other)}>", "&e;")})


def test_languages_in_names():
    expected = {
        "a.pt-BR.txt": "pt",
        "a.en-zh_cn.tsv.gz": "en zh",
        "a.en-es.es": "es",
        "a.cmn": "zh",
    }
    expected |= dict.fromkeys(["big_cat.txt", "a.dev.tsv", "a.en.tok", "it.txt"], "")
    assert {name: " ".join(languages.in_name(name)) for name in expected} == expected


def test_a_language_in_a_name_is_part_of_the_fingerprint(tmp_path):
    names = [tmp_path / name for name in ("a.txt", "b.txt", "a.es.txt")]
    for name in names:
        name.write_text("hola")
    first, renamed, spanish = (readers.fingerprint(str(name)) for name in names)
    assert first == renamed != spanish


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="No file matches"):
        readers.read(f"{tmp_path}/nowhere/*.tsv")
