import json
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pg_jax.paraphrasing.documents import rewrite as rewriting

HELP, MESSAGES = (Path(__file__).with_name(n).read_text() for n in ("help.md", "messages.json"))
NEW = {
    "Plug the cable into the wall.": "Connect the cable to the wall.",
    "Press the green button to start.": "To start, push the green button.",
    "Read the setup guide before you begin, as it lists the tools that you need.": (
        "The tools that you need are all listed in the setup guide, so read it first."
    ),
    "Welcome back, {name}!": '{name}, "good" to see you!',
    "You have 1 new message.": "There is 1 new message for you.",
    "You have 12 new messages.": "12 new messages are waiting.",
    "{{sender}} invited you to join {{team}}.": "{{team}} is open to you, says {{sender}}.",
    "%1$s could not be uploaded to %2$s.": "Uploading failed.",
}
NEW_HELP = (
    HELP.replace("Plug the cable into", "Connect the cable to")
    .replace("Press the **green button** to start.", "To start, push the **green button**.")
    .partition("Read the")[0]
    + "The tools that you need are all listed in the\n"
    "[setup guide](https://example.org/setup), so read it first.\n"
).replace("listed in the\n", "listed in\nthe ")
WORDS = ["Open the lid", "then wait here", "Café time", ". ", ", ", " ", " ", "\n", "\n", "\n\n"]
MARKUP = [
    *"*_`<>[]()!|#\\$~:&'\"{}",
    *["**bold words**", "*it*", "`a b`", "[a link](u)", "[ref]", "![an image](u)", "<b>", "</b>"],
    *["\n- ", "\n> ", "\n1. ", "\n    ", "\n# ", "\n```\n", "\n---\n", "  \n", "&amp;", "\\*", "7"],
    *["\n\n[ref]: u\n", "\n| a b | c |\n|-|-|\n", "<div>", "<https://a.org>", "~~x~~", "你好。"],
]
ICU = ["{n}", "{{x}}", "%s", "#", "''", "{n, plural, one {It is # day.} other {In # days.}}"]
PROPERTY = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


def documents(*more):
    return st.lists(st.sampled_from([*WORDS * 4, *MARKUP, *more]), min_size=8).map("".join)


def by_table(text):
    return [NEW[text]] if text in NEW else []


def scrambled(text):
    """Moves the words about, and tries to add markup."""
    rng, words = random.Random(text), text.split()
    for extra in (rng.choice(MARKUP), rng.choice(["-", "1.", "+", "!", "(x)", ":"]), "so"):
        yield rng.choice([" ", " ", ""]).join(rng.sample([*words, extra], len(words) + 1))
    yield f"So {text}"


@pytest.mark.parametrize(
    ("mark", "line_end", "encoding"),
    [
        ("", "\n", "utf-8"),
        ("\ufeff", "\r\n", "utf-8"),
        ("", "\r", "utf-8"),
        ("\ufeff", "\r\n", "utf-16-le"),
        ("\ufeff", "\n", "utf-16-be"),
        ("", "\r\n", "cp1252"),
    ],
)
def test_a_help_page_changes_only_in_its_prose(rewrite, model, mark, line_end, encoding):
    def saved(page):
        return f"{mark}---\n\ntitle: Plug the café in.\n---\n{page}\n\n".replace("\n", line_end)

    model.paraphrases = by_table
    assert rewrite("help.md", saved(HELP), encoding) == saved(NEW_HELP)
    assert len(model.seen) == 4 and sorted(os.listdir()) == ["help.md", "out"]
    assert [" ".join(line.split()) for line in rewrite.log.splitlines()[-3:]] == [
        "4 sentences found",
        "3 sentences rewritten",
        "1 sentences unchanged: no sample passed",
    ]


def test_messages_keep_their_keys_layout_placeholders_and_plurals(rewrite, model):
    model.paraphrases = by_table
    assert rewrite("en.json", MESSAGES) == (
        MESSAGES.replace("Welcome back, {name}!", r"{name}, \"good\" to see you!")
        .replace("You have # new message.", "There is # new message for you.")
        .replace("You have # new messages.", "# new messages are waiting.")
        .replace(
            "{{sender}} invited you to join {{team}}", "{{team}} is open to you, says {{sender}}"
        )
    )
    assert "1 sentences unchanged: no paraphrase kept its markup" in rewrite.log


@pytest.mark.parametrize(
    ("name", "content", "seen"),
    [
        ("a.md", "Tea &amp; cake.[^1]\n\n[^1]: A note.", ["Tea & cake.", "A note."]),
        ("a.md", ":::note My title\nTake care.\n:::", ["Take care."]),
        (
            "a.md",
            "First line  \nSecond line\\\nThird line",
            ["First line", "Second line", "Third line"],
        ),
        ("a.md", "It wraps at\n{{< name >}} here.", ["It wraps at {{< name >}} here."]),
        ("a.md", "Sort with Intl.Collator now.", ["Sort with Intl.Collator now."]),
        ("a.md", "> - I met Ann\n>   Smith today.", ["I met Ann Smith today."]),
        ("a.md", "<p>Some words.</p>\n\n    code here\n\n[All a link](u)\n\nA b\n===", []),
        (
            "a.txt",
            "Your name\tHome town\n> It is\n> shut.",
            ["Your name", "Home town", "It is shut."],
        ),
        ("a.txt", "Delivery address\nPayment method", ["Delivery address", "Payment method"]),
        (
            "a.json",
            r'{"a key": ["Caf\u00e9 one.\nLine two.", "en-US"]}',
            ["Café one.", "Line two."],
        ),
        ("a.json", '{"a": {"message": "Say hi", "description": "A note"}}', ["Say hi"]),
        ("a.arb", '{"a": "No pears | One pear", "@a": {"x": "A note"}}', ["No pears", "One pear"]),
        ("a.json", '["You have {n, plural, one {# file} other {# files}} left."]', []),
        ("a.json", '["d MMMM yyyy", "an open { brace", ""]', []),
        (
            "a.json",
            '"Hi there. {g, select, f {She is in.} other {{n, plural, =0 {} other {# are in.}}}}"',
            ["Hi there.", "She is in.", "12 are in."],
        ),
    ],
)
def test_the_model_sees_whole_plain_sentences(rewrite, model, name, content, seen):
    rewrite(name, content)
    assert [text for text in model.seen if text] == seen


@pytest.mark.parametrize(
    ("name", "content", "paraphrase", "expected"),
    [
        ("a.md", "Do step 1 now", "1. Do the step", None),
        ("a.txt", "Do it now", "- Do it", None),
        ("a.md", "Do it now", "Do *it*", None),
        ("a.md", "Do it now", "Do\n\nit", None),
        ("a.md", "See [this](u) now", "Look!this", None),
        ("a.md", "See [this] now\n\n[this]: u", "See this(now)", None),
        ("a.md", "Press **Save** now", "Press Save or Save", None),
        ("a.md", "Press **Save** now", "Press Saved", None),
        ("a.md", "Use `ls` and [this](u).", "Try this, or `ls`.", "Try [this](u), or `ls`."),
        ("a.md", "> Wait for\n> 5 days.", "Wait - 5 days more.", "> Wait - 5\n> days more."),
        ("a.json", '"Call {name} now"', "Call '{name}' now", None),
        ("a.json", '"Move %s to %d"', "Put in %d the %s", None),
        ("a.json", "\"It''s on {day}\"", "{day}, it's on", "\"{day}, it''s on\""),
        ("a.json", r'"Caf\u00e9 time."', "Go to the café.", r'"Go to the caf\u00e9."'),
    ],
)
def test_a_paraphrase_goes_in_only_if_it_is_safe(
    rewrite, model, name, content, paraphrase, expected
):
    model.paraphrases = lambda text: [paraphrase]
    assert rewrite(name, content) == (expected or content) and model.seen[0]


def test_a_paraphrase_that_the_encoding_lacks_gives_way_to_the_next(rewrite, model):
    model.paraphrases = lambda text: ["The kafé is ōpen.", "Our café is open."]
    assert rewrite("a.txt", "The café is open.", "cp1252") == "Our café is open."


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.json"])
@PROPERTY
@given(text=documents(*ICU, "\r\n", "\r", "\t", "\ufeff", "😀", "\u2028"), ascii_only=st.booleans())
def test_a_document_with_no_paraphrase_comes_back_exactly(rewrite, model, name, text, ascii_only):
    if name == "a.json":
        text = json.dumps({text: text.split("\n\n")}, indent=3, ensure_ascii=ascii_only)
    model.paraphrases = lambda text: []
    assert rewrite(name, text) == text


def outline(markdown):
    """By another parser than ours: the blocks in order, each with its markup and its code."""

    def markup(token):
        inline = (t for t in token.children or [] if t.type not in ("text", "softbreak"))
        return Counter((t.type, str(t.attrs), *t.content.split()[:1]) for t in inline)

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    return [(t.type, t.tag, markup(t) if t.type == "inline" else t.content) for t in tokens]


@PROPERTY
@given(text=documents())
def test_no_paraphrase_changes_the_structure_of_markdown(rewrite, model, text):
    model.paraphrases, text = scrambled, f"Read this first.\n\n{text}"
    new = rewrite("a.md", text)
    assert new != text and outline(new) == outline(text)


@PROPERTY
@given(text=documents(*ICU * 3))
def test_no_paraphrase_changes_the_structure_of_messages(rewrite, model, text):
    model.paraphrases, old = scrambled, {"A key": "Read this first.", "b": [text, 1.5]}
    new = json.loads(rewrite("a.json", json.dumps(old)))
    assert list(new) == list(old) and new["A key"] != old["A key"] and new["b"][1:] == [1.5]
    for syntax in [*"{}#<>|\n", "{n}", "{{x}}", "%s", "{n, plural, one {", "} other {"]:
        assert new["b"][0].count(syntax) == text.count(syntax)


@pytest.mark.parametrize("flags", ["", "--output=out", "--output=out --resume"])
def test_the_diff_is_a_patch(pg_jax, model, flags):
    model.paraphrases = by_table
    Path("help.md").write_text(HELP.rstrip())
    diff = pg_jax(f"rewrite help.md --diff {flags}")[1]
    assert Path("out").exists() == bool(flags)
    subprocess.run(["git", "apply", "-p0"], input=diff.encode(), check=True)
    assert Path("help.md").read_text() == NEW_HELP.rstrip()


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.json", '{\n"a": "b c",\n}', "", "it is not JSON"),
        ("a.json", "[" * 5000, "", "nested too deeply"),
        ("a.html", "<p>", "", "Give --format"),
        ("a.md", "a" * 10_001, "", "over the limit"),
        ("a.md", "A b.", "--output=./a.md", "would overwrite a.md"),
        ("a.md", "A b.", "--raw", "does not take --raw"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes(pg_jax, monkeypatch, name, content, flags, message):
    monkeypatch.setattr(rewriting, "MAX_BYTES", 10_000)
    Path(name).write_text(content)
    status, _, err = pg_jax(f"rewrite {name} {flags}")
    assert status == 2 and message in err and Path(name).read_text() == content
