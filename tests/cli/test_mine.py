import itertools

import pytest
from etils import epath

from pg_jax import cli
from pg_jax.data import readers
from pg_jax.data.preparing.prepared import Prepared
from pg_jax.paraphrasing.mining import grouping
from pg_jax.paraphrasing.mining.candidates import Link
from pg_jax.paraphrasing.mining.round_trips import RoundTrips
from pg_jax.saved.description import supervision
from tests.lm.test_lm_learns import meaning

SPANISH = """en\tes
It began.\tEmpezó.
It started.\tEmpezó.
It began.\tComenzó.
You are tired.\tEstás cansado.
You are tired.\tEstás cansada.
Do you smoke?\t¿Tú fumas?
Do you smoke?\t¿Usted es fumador?
I have 3 "cats".\tTengo gatos.
I own 4 "cats".\tTengo gatos.
Say "hi".\tSaluda.
Say "hello".\tSaluda.
"""
FRENCH = "en\tfr\nIt started!\tÇa a commencé.\nIt began.\tÇa a commencé.\n"


def mine(tmp_path, *flags):
    output = tmp_path / "mined.tsv"
    output.unlink(missing_ok=True)
    assert cli.main(["data", "mine", *map(str, flags), f"--output={output}"]) == 0
    return [(e.source_lang, *sorted(e[:2])) for e in readers.read(str(output))]


@pytest.fixture
def files(tmp_path):
    for name, text in {"es.tsv": SPANISH, "fr.tsv": FRENCH}.items():
        (tmp_path / f"en-{name}").write_text(text)
    return sorted(tmp_path.glob("en-*"))


def test_sentences_that_share_a_translation_are_paired_once_unless_they_disagree(files, tmp_path):
    hello, spanish = ("en", 'Say "hello".', 'Say "hi".'), ("es", "Comenzó.", "Empezó.")
    began, *others = sorted(mine(tmp_path, *files))
    assert began[:2] == ("en", "It began.") and others == [hello, spanish]
    assert mine(tmp_path, *files, "--min-pivots=2") == [began]
    assert mine(tmp_path, *files, "--languages=Spanish") == [spanish]


def test_a_sentence_with_many_translations_gives_pairs_in_proportion(tmp_path):
    words = ["".join(letters) for letters in itertools.product("bcd", "aeiou", "lmnr")]
    (file := tmp_path / "x.en-es.tsv").write_text("".join(f"oh {word}\tsí\n" for word in words))
    pairs = mine(tmp_path, file)
    assert len(pairs) <= 4 * len(words) == 4 * len({text for _, *both in pairs for text in both})


def test_groups_are_whole_however_often_the_records_are_written_out(monkeypatch):
    monkeypatch.setattr(grouping, "_CHARACTERS_BETWEEN_WRITES", 10)
    found = dict(grouping.grouped((f"é{i % 7}", f"a\t{i % 3}") for i in range(50)))
    assert found == {f"é{i}": ["a\t0", "a\t1", "a\t2"] for i in range(7)}


def test_nothing_is_written_over_and_no_empty_file_is_left(files, tmp_path, capsys):
    assert cli.main(["data", "mine", str(files[0]), f"--output={files[1]}"]) == 2
    assert files[1].read_text() == FRENCH
    flags = str(files[1]), "--languages=fr", f"--output={tmp_path}/none.tsv"
    assert cli.main(["data", "mine", *flags]) == 2
    assert "No pair was found" in capsys.readouterr().err and not list(tmp_path.glob("none*"))


def test_round_trips_add_pairs_that_keep_the_meaning(tiny_run, tmp_path):
    held_out = readers.read(str(tiny_run / "data/validation.tsv"))
    rows = {e.source: e.target for e in held_out if (e.source_lang, e.target_lang) == ("en", "fr")}
    rows = {french: english for english, french in rows.items()}
    (file := tmp_path / "x.fr-en.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows.items()))
    pairs = mine(tmp_path, file, "--languages=en", f"--model={tiny_run}")
    assert sum(meaning(a, "en") == meaning(b, "en") for _, a, b in pairs) > 0.8 * len(pairs) > 0


def test_a_round_trip_is_left_out_where_the_corpus_mistranslates(tiny_run):
    held_out = readers.read(str(tiny_run / "data/validation.tsv"))
    rows = {e.source: e.target for e in held_out if (e.source_lang, e.target_lang) == ("en", "fr")}
    french = list(rows.values())
    wrong = dict(zip(french[1:], rows, strict=False)) | {"mot " * 99: "Too long to be read."}
    links = [Link(english, other, "en", "fr") for other, english in wrong.items()]
    links += [Link(english, other, "en", "fr") for english, other in rows.items()]
    kept = list(RoundTrips(str(tiny_run), batch_size=64).of(links))
    assert sum(meaning(k.text, "en") == meaning(k.other, "en") for k in kept) > 0.8 * len(kept) > 0


@pytest.mark.parametrize(
    ("more", "expected"), [("", "translation-only"), (",sample:paraphrases", "supervised")]
)
def test_a_run_on_mined_pairs_is_translation_only(files, tmp_path, more, expected):
    mine(tmp_path, *files)
    train = f"{files[0]},{tmp_path}/mined.tsv{more}"
    flags = f"--config.data.train={train}", f"--config.data.store={tmp_path}/store"
    assert cli.main(["data", "prepare", "--config=lm:tiny", "--config.data.holdout=0", *flags]) == 0
    data = Prepared(next(epath.Path(tmp_path).glob("store/*/prepared.json")).parent)
    assert supervision(data) == expected
    assert {group.label for group in data.stores()["train"].groups} == {"1"}
