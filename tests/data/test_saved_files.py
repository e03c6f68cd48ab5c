"""However a table is saved, it gives the examples that went in, or an error with an option."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from pg_jax import UserError
from pg_jax.data import readers
from pg_jax.data.examples import Example
from pg_jax.data.formats import Reading
from pg_jax.text.folding import fold, fold_all

WORDS = ["the", "café", "null", "N/A", "a,", "b;", "it’s", '"so"', '5"', '"and', "=1", "007", "€5"]


def pairs(*separators):
    words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4)
    sentence = st.builds(str.join, st.sampled_from(separators), words)
    return st.lists(st.tuples(sentence, sentence, st.sampled_from("01")), min_size=1, max_size=6)


def check(path, rows, quoting, encoding=""):
    expected = [
        Example(*(" ".join(s.split()) for s in row[:2]), "en", "en", row[2]) for row in rows
    ]
    try:
        found = list(readers.read(str(path), Reading(encoding=encoding)))
    except UserError as error:
        assert "--quoting" in str(error) and '"' in str(rows)
        found = list(readers.read(str(path), Reading(encoding=encoding, quoting=quoting)))
    assert found == expected


@settings(max_examples=300)
@given(
    rows=pairs(" ", "\n", "\r\n\r\n", "\t"),
    order=st.permutations(range(3)),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    delimiter=st.sampled_from(",;\t"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    above=st.sampled_from([[], [["Questions, May"], []], [["Export", "", ""]]]),
    padding=st.integers(0, 2),
    suffix=st.sampled_from(["csv", "tsv", "txt"]),
)
def test_a_table_from_a_spreadsheet(
    tmp_path_factory, rows, order, case, delimiter, end, quoting, encoding, above, padding, suffix
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows(above)
    for row in [list(map(case, ["question1", "question2", "is_duplicate"])), *rows]:
        writer.writerow([row[i] for i in order] + [""] * padding)
        writer.writerows([["", "", ""]] * padding)
    path = tmp_path_factory.getbasetemp() / f"saved.{suffix}"
    path.write_bytes(text.getvalue().encode(encoding))
    check(path, rows, "csv", "cp1252" if encoding == "cp1252" else "")


@settings(max_examples=300)
@given(pairs(" "))
def test_a_tsv_whose_quotes_are_text(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "bare.tsv"
    path.write_text("\n".join(map("\t".join, [("source", "target", "label"), *rows])))
    check(path, rows, "none")


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n")), min_size=1))
def test_folding_many_at_once_gives_the_same(lines):
    assert fold_all(lines) == list(map(fold, lines))
