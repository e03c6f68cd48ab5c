"""What a file leaves unsaid, a grade's meaning or its language, is asked for before training."""

import pytest

from pg_jax import UserError, config
from pg_jax.data import readers
from pg_jax.data.formats import Reading
from pg_jax.training import run_data

GRADED = "sentence1;sentence2;label\na;b;1.0\nc;d;5.0\ne;f;4,6\ng;h;4\ni;j;3.99\n"
CHINESE = "src,trg\n今天去杭州的火车几点开,今天到杭州的火车什么时候出发\n"
ENGLISH = "src,trg\nWhere is the card that I ordered?,What happened to the card I asked for?\n"


@pytest.fixture
def read(tmp_path):
    def run(files, strict=True, **options):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        spec = ",".join(str(tmp_path / name) for name in files)
        return list(readers.read(spec, Reading(**options), "any", strict=strict))

    return run


def test_every_spelling_of_one_and_zero(read):
    spellings = ["1.00", "1,0", "+1", "01", "1e0", "TRUE", "0.000", "-0", "-1", "maybe"]
    found = read({"x.tsv": "src\ttrg\tlabel" + "".join(f"\na\tb\t{s}" for s in spellings)})
    assert [example.label for example in found] == [*"11111100", "-1", "maybe"]


def test_a_threshold_applies_only_to_files_with_grades(read):
    files = {"a.csv": GRADED, "b.csv": "src,trg,label\na,b,1\nc,d,0", "c.csv": "src,trg\na,b"}
    assert "".join(example.label for example in read(files, label_threshold=4)) == "01110101"


def test_grades_are_shown_as_they_are_with_a_warning(read, caplog):
    found = read({"a.csv": GRADED}, strict=False)
    assert [example.label for example in found] == ["1", "5.0", "4,6", "4", "3.99"]
    assert caplog.text.count("--label-threshold") == 1


@pytest.mark.parametrize(
    ("spec", "text", "message"),
    [
        ("lm:tiny", GRADED, "x.csv:3: the label 5.0 is a grade.*config.data.label_threshold"),
        ("mcwgan:tiny", "src,trg,label\na,b,1\nc,d,0.9", "x.csv:3: the label 0.9 is a grade"),
        ("lm:tiny", CHINESE, "in en, but its text looks like zh.*config.data.default_language"),
    ],
    ids=["grades", "shares", "language"],
)
def test_preparation_asks_first(tmp_path, spec, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        run_data.left_out(config.load(spec, {"data.train": str(tmp_path / "x.csv")}))


def test_classes_that_a_config_names_are_no_grades(tmp_path):
    (tmp_path / "x.csv").write_text("src,trg,label\na,b,1\nc,d,0\ne,f,2\ne,f,2")
    given = {"data.train": str(tmp_path / "x.csv"), "critic.labels": "1,0,2"}
    assert run_data.left_out(config.load("mcwgan:tiny", given)) == {"pairs that are repeats": 1}


def test_a_threshold_gives_prepared_data_another_key():
    plain, graded = (
        run_data.recipe_of(config.load("lm:tiny", {"data.label_threshold": value})).settings()
        for value in "04"
    )
    assert graded == plain | {"data.label_threshold": 4} != plain


@pytest.mark.parametrize(
    ("files", "options", "language"),
    [
        ({"pairs.may.csv": ENGLISH}, {}, "en"),
        ({"pairs.bak.csv": CHINESE}, {"default_language": "zh"}, "zh"),
        ({"pairs.zh.csv": CHINESE}, {}, "zh"),
        ({"pairs.en.csv": CHINESE}, {}, "en"),
        ({"pairs.csv": CHINESE}, {"default_language": "yue"}, "yue"),
        ({"pairs.csv": "lang,src,trg\nen," + CHINESE.split()[1]}, {}, "en"),
        ({"a.zh.src": "今天去杭州", "a.zh.tgt": "今天到杭州"}, {}, "zh"),
    ],
)
def test_the_language_that_a_file_gets(read, files, options, language):
    assert [example[2:4] for example in read(files, **options)] == [(language, language)]


def test_a_few_foreign_rows_raise_no_doubt(read, caplog):
    rows = [f"Where is the card number {i} that I ordered?,Where is it {i}?\n" for i in range(3)]
    assert len(read({"x.csv": CHINESE + "".join(rows)})) == 4 and "looks like" not in caplog.text
