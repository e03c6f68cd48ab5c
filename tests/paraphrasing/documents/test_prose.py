"""What `rewrite` takes for prose, and what it leaves, in the files that real tools read."""

import json
import random
import re
import tracemalloc
from pathlib import Path

import pytest

from pg_jax.paraphrasing.documents.prose import messages

CASES = Path(__file__).parents[2] / "cases"
SITES = sorted(Path(__file__).with_name("sites").iterdir())


@pytest.mark.parametrize("path", SITES, ids=lambda path: path.name)
def test_all_of_a_sites_prose_is_rewritten_and_nothing_else(rewrite, model, path):
    """In these files, each sentence of prose starts with the same two words."""
    model.paraphrases = lambda text: [text.replace("Ordinary text", "Everyday text")]
    old = path.read_text()
    assert rewrite(path.name, old) == old.replace("Ordinary text", "Everyday text")
    assert [text for text in model.seen if "Ordinary text" not in text] == []


@pytest.mark.parametrize("path", SITES, ids=lambda path: path.name)
def test_shuffled_words_leave_each_piece_of_markup_whole(rewrite, model, path):
    def shuffled(text):
        rng, words = random.Random(text), text.rstrip(".:…").split()
        return [" ".join(rng.sample(words, len(words))) for _ in range(20)]

    def markup(text):
        pieces = (
            r"\{\{.*?\}\}|\{[^{}\"\n]*\}|\+\+\S+\+\+|==.+==|\$\w+\$?|@\S*:\S+|:[\w-]+|<1>.*</1>"
        )
        return sorted(re.findall(pieces, text))

    model.paraphrases, old = shuffled, path.read_text()
    new = rewrite(path.name, old)
    assert new != old and markup(new) == markup(old)


@pytest.mark.parametrize(
    ("name", "seen"),
    [
        ("not-messages.json", []),
        ("template-code.md", []),
        (
            "site-syntax.md",
            ["Back up your files first.", "Press ++ctrl+alt+del++ to restart the machine."],
        ),
    ],
)
def test_commands_queries_and_options_are_not_prose(rewrite, model, name, seen):
    model.paraphrases = lambda text: [text.replace("alt", "option")]
    old = (CASES / name).read_text()
    assert rewrite(name, old) == old and [text for text in model.seen if text] == seen


def test_a_json_string_that_could_be_a_setting_stays(rewrite):
    stays = ["In progress", "Ludwig van Beethoven", "Acme Inc.", "Select name from users"]
    changes = ["It was saved.", "Enter your name:", "Loading your files...", "Save {n} files"]
    old = {"status": stays, "a": changes, "b": {"defaultMessage": "Save your work"}}
    assert json.loads(rewrite("a.json", json.dumps(old))) == {
        "status": stays,
        "a": [f"Well, {text}" for text in changes],
        "b": {"defaultMessage": "Well, Save your work"},
    }


def test_notes_for_translators_and_plural_ranges_stay(rewrite, model):
    old = json.loads(source := (CASES / "translator-notes.json").read_text())
    model.paraphrases = lambda text: [f"Well, {text}"]
    new = json.loads(rewrite("a.json", source))
    for key, field in [
        ("chrome", "message"),
        ("chrome2", "message"),
        ("formatjs", "defaultMessage"),
    ]:
        assert new[key] == old[key] | {field: f"Well, {old[key][field]}"}
    assert new["laravel"] == old["laravel"].replace("There", "Well, There")
    assert (new["choice"], new["interval"]) == (old["choice"], old["interval"])


def test_nothing_is_joined_to_a_linked_message(rewrite, model):
    model.paraphrases = lambda text: [
        "To continue, you need to accept the @:terms.",
        "To continue, you need to accept the @:terms",
        "Accept the @:terms, to continue.",
        "Accept the @:terms to go on.",
    ]
    new = rewrite("a.json", (CASES / "linked-message.json").read_text())
    assert json.loads(new) == {"terms": "terms of use", "accept": "Accept the @:terms to go on."}


def test_a_lead_in_keeps_its_colon(rewrite, model):
    new = "To enable search, set the `title` and put the following lines in `book.toml`"
    model.paraphrases = lambda text: [f"{new}!", f"{new}."]
    assert rewrite("a.md", (CASES / "lost-colon.md").read_text()) == f"{new}:\n\n```\nx\n```\n"


@pytest.mark.parametrize(
    ("old", "paraphrase", "new"),
    [
        ("Save your work", "Keep your work.", "Keep your work"),
        ("Loading your files...", "Fetching your files.", "Fetching your files..."),
        ("Save your work.", "Keep your work:", None),
        ('He said "go home."', '"Go home," he said.', '"Go home," he said.'),
        ('He said "go home" twice.', 'Twice he said "go home.', None),
        ('"Go home now."', "Head home.", None),
        ("**Note:** Save it first.", "Save it **Note:** first.", None),
        ("- Save it first {.wide}", "Save {.wide} it", None),
        ("Pick the file(s) now.", "Now pick the file.", None),
        ("npm is a package manager.", "npm manages packages.", "npm manages packages."),
        ("- `ls` lists the files", "`ls` shows the files", "- `ls` shows the files"),
        ("请先保存文件。", "请先存好文件。", "请先存好文件。"),
        ("Voulez-vous continuer ?", "On continue ?", "On continue ?"),
    ],
)
def test_a_sentence_opens_and_closes_as_it_did(rewrite, model, old, paraphrase, new):
    model.paraphrases = lambda text: [paraphrase]
    assert rewrite("a.md", old) == (new or old) and model.seen[0]


@pytest.mark.parametrize("piece", ["word ", "\\n"])
def test_a_long_string_is_skipped_in_a_few_times_its_size(piece):
    text = f'["A{piece * 100_000}"]'
    tracemalloc.start()
    found = [paragraph.place for paragraph in messages.paragraphs(text)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == [(2, len(text) - 2)] and peak < 5 * len(text)
