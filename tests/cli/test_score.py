"""`pg-jax score`, as a user runs it."""

import json

import pytest
import sacrebleu

SOURCES = ["How do I learn to swim in 3 days?", "What is the best way to cook rice?", "Who is he?"]
REFERENCES = ["How can I learn to swim in 3 days?", "How should I cook rice?", "Who is that man?"]
OUTPUTS = ["How can I learn to swim in 4 days?", "What is the best way to cook rice", ""]


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


@pytest.fixture
def score(pg_jax, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, texts in {"src": SOURCES, "ref": REFERENCES, "out": OUTPUTS}.items():
        (tmp_path / name).write_text(lines(texts))
    return lambda *flags: pg_jax("score", "--source=src", "--reference=ref", *flags)


def test_an_empty_output_is_scored_beside_a_row_for_copying(score):
    status, out, _ = score("--hypothesis=out", "--format=json")
    ours, copy = json.loads(out)["rows"]
    assert (status, ours["system"], copy["system"]) == (0, "out", "copy the input")
    for row, texts in [(ours, OUTPUTS), (copy, SOURCES)]:
        assert row["scores"]["bleu"] == pytest.approx(
            sacrebleu.corpus_bleu(texts, [REFERENCES]).score
        )
    rates = [ours["scores"][name] for name in ("empty_rate", "copy_rate", "numbers_kept")]
    assert rates == pytest.approx([100 / 3, 100 / 3, 0])


def test_a_table_says_what_is_missing_and_how_to_get_it(score):
    _, out, _ = score("--hypothesis=out")
    assert "Vector Extrema missing: it needs --vectors=FILE" in out
    assert "sacreBLEU nrefs:1|case:mixed|eff:no|tok:13a" in out
    assert out.count(" missing  ") >= 2


def test_a_systems_name_stays_text_in_markdown(score, tmp_path):
    (tmp_path / "<b>|x").write_text(lines(OUTPUTS))
    _, out, _ = score("--hypothesis=<b>|x", "--format=markdown")
    assert r"| \<b\>\|x | only |" in out and "<b>" not in out


def test_samples_score_the_same_as_lines_files_or_records(score, tmp_path):
    samples = list(zip(OUTPUTS, REFERENCES, strict=True))
    (tmp_path / "both").write_text(lines(text for pair in samples for text in pair))
    (tmp_path / "both.jsonl").write_text(lines(json.dumps({"paraphrases": s}) for s in samples))
    found = []
    for flags in ["both", "--n=2"], ["out,ref"], ["both.jsonl"]:
        rows = json.loads(score("--format=json", "--hypothesis", *flags)[1])["rows"]
        found.append({row["choice"]: row["scores"] for row in rows[:-1]})
    assert found[0] == found[1] == found[2]
    assert list(found[0]) == ["first", "mean", "pick", "oracle"]
    assert found[0]["oracle"]["bleu"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("out", "one\ntwo\n", "out:3: it has 2 lines, but the 3 of src need 3."),
        ("out", "x\n" * 6, "give --n=2"),
        ("ref", "x\n" * 4, "ref:4: it has 4 lines"),
        ("out", "", "out:1: the file is empty"),
        ("src", "a\n\nc\n", "src:2: an input is empty"),
        ("ref", "a\nb\n\n", "ref:3: this input has no reference"),
        ("out", f"a\n{'b' * 5001}\nc\n", "out:2: a text is over the limit"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_line(score, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    status, out, err = score("--hypothesis=out")
    assert (status, out) == (2, "") and message in err


def test_records_in_another_order_are_refused(score, tmp_path):
    records = [json.dumps({"text": text, "paraphrases": []}) for text in reversed(SOURCES)]
    (tmp_path / "out.jsonl").write_text(lines(records))
    assert "out.jsonl:1: its text is not that line" in score("--hypothesis=out.jsonl")[2]


def test_giving_nothing_is_neither_varied_nor_fluent(score, tmp_path):
    records = [{"paraphrases": ["a b", "c d"]}, {"paraphrases": []}, {"paraphrases": ["e f"]}]
    (tmp_path / "few.jsonl").write_text(lines(map(json.dumps, records)))
    (tmp_path / "none").write_text("\n" * 9)
    flags = "--hypothesis=few.jsonl", "--hypothesis=none", "--n=3", "--fluency=ref"
    _, out, err = score(*flags, "--format=json")
    few, none = (row["scores"] for row in json.loads(out)["rows"] if row["choice"] == "mean")
    assert few["inverse_self_bleu"] == pytest.approx(1 / 3)
    assert few["distinct_2"] == pytest.approx((2 / 4 + 0 + 1 / 4) / 3)
    assert "fluency" in few and "fluency" not in none
    assert "unequal numbers of samples" in err


def test_a_number_keeps_its_sign_but_not_its_spelling(score, tmp_path):
    (tmp_path / "src").write_text(lines(["It is -5 now.", "Pay 1,000 for 2-3.", "有３个"]))
    (tmp_path / "out").write_text(lines(["It is 5 now.", "For 2 to 3, pay 1000.", "有3个"]))
    report = json.loads(score("--hypothesis=out", "--format=json")[1])
    assert report["numbers_kept"] == pytest.approx(200 / 3)


def test_blank_lines_at_the_end_and_columns_of_a_table_score_the_same(score, tmp_path):
    def scores(*flags):
        status, out, err = score(*flags, "--format=json")
        assert status == 0, err
        return json.loads(out)["rows"][0]["scores"]

    expected = scores("--hypothesis=out")
    records = [{"text": a, "paraphrases": [b]} for a, b in zip(SOURCES, OUTPUTS, strict=True)]
    records.append({"text": "", "paraphrases": []})
    (tmp_path / "out.jsonl").write_text(lines(map(json.dumps, records)) + "\n")
    for name, end in {"src": "\n", "ref": "\r\n \r\n", "out": "\n"}.items():
        (tmp_path / name).write_text((tmp_path / name).read_text() + end)
    assert scores("--hypothesis=out") == scores("--hypothesis=out.jsonl") == expected
    rows = map(";".join, [("Q", "ours"), *zip(SOURCES, OUTPUTS, strict=True)])
    (tmp_path / "all.csv").write_text(lines(rows), "utf-16")
    assert scores("--source=all.csv:q", "--hypothesis=all.csv:ours") == expected
    assert "did you mean the column 'ours'" in score("--hypothesis=all.csv:our")[2]


@pytest.mark.parametrize("flags", [[], ["--lang=kxm"]])
def test_a_script_without_spaces_is_scored_by_characters(score, tmp_path, flags):
    references = ["អាកាសធាតុថ្ងៃនេះល្អណាស់", "ខ្ញុំចូលចិត្តញ៉ាំបាយណាស់"]
    outputs = ["អាកាសធាតុថ្ងៃនេះល្អ", "ខ្ញុំចូលចិត្តញ៉ាំបាយខ្លាំងណាស់"]
    sources = ["ថ្ងៃនេះអាកាសធាតុល្អណាស់", "ខ្ញុំចូលចិត្តញ៉ាំបាយ"]
    for name, texts in {"src": sources, "ref": references, "out": outputs}.items():
        (tmp_path / name).write_text(lines(texts))
    report = json.loads(score("--hypothesis=out", "--format=json", *flags)[1])
    expected = sacrebleu.corpus_bleu(outputs, [references], tokenize="char").score
    assert report["bleu"] == pytest.approx(expected) == pytest.approx(83.5, abs=0.05)
    # In each pair, all the characters of the shorter text are in the longer.
    sizes = [sorted(map(len, pair)) for pair in zip(outputs, references, strict=True)]
    assert report["rouge1"] == pytest.approx(sum(100 * a / (a + b) for a, b in sizes))


def test_three_inputs_prove_nothing(score):
    """All three favour one of two equal systems in two cases of eight."""
    _, out, err = score("--hypothesis=ref", "--format=json")
    assert min(json.loads(out)["comparisons"][0]["p_values"].values()) >= 0.25
    assert "tokenised" not in err


def test_tokenised_text_is_pointed_out(score, tmp_path):
    (tmp_path / "out").write_text(lines(text.replace("?", " ?") for text in REFERENCES))
    assert "The text of out looks tokenised" in score("--hypothesis=out")[2]
    assert "tokenised" not in score("--hypothesis=out", "--lang=fr")[2]
