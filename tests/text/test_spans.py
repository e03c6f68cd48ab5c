import pytest
from hypothesis import given
from hypothesis import strategies as st

from pg_jax.text import sentences, spans

WIDE = "I spoke about the missing parcel and the refund with Ann"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Refund $418.50 by 3 May.", ["$418.50", "3"]),
        ("Policy 77-AB-1042 covers calls to +44 20 7946 0000.", ["77-AB-1042", "+44 20 7946 0000"]),
        ("Hi {first_name}, you have %d new <b>alerts</b>.", ["{first_name}", "%d", "<b>", "</b>"]),
        ("Down -3.5% to US$ 2 million, 100% sure.", ["-3.5%", "US$ 2 million", "100%"]),
        ("Run 5 km at 7:30 pm in 18°C on 2030-01-31.", ["5 km", "7:30 pm", "18°C", "2030-01-31"]),
        ("(See https://a.org/x?y=1), or a.b+c@x.co.uk.", ["https://a.org/x?y=1", "a.b+c@x.co.uk"]),
        ("Try `ls -l` --force in /var/log on a.yaml", ["`ls -l`", "--force", "/var/log", "a.yaml"]),
        (
            "max_n, iPhone, C++, config.yaml, @bob",
            ["max_n", "iPhone", "C++", "config.yaml", "@bob"],
        ),
        ("Go 👨\u200d👩\u200d👧 🇫🇷 👍🏽", ["👨\u200d👩\u200d👧", "🇫🇷", "👍🏽"]),
        ("Hi :name, :a-b: at 10:30 see @:a.b. Or:no", [":name", ":a-b:", "10:30", "@:a.b."]),
        ("我有3个苹果", ["3"]),
        ("A well-known either/or, e.g. in the U.S. today.", []),
    ],
)
def test_spans_are_found_whole(text, expected):
    assert [text[start:end] for start, end in spans.find(text)] == expected


def test_kept_terms_are_whole_words_in_any_case_and_not_patterns():
    text = "Cat food (a.*) is in the catalog for 5 km races."
    found = spans.find(text, ["cat", "(a.*)", "km races"])
    assert [text[start:end] for start, end in found] == ["Cat", "(a.*)", "5 km races"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The lift is broken. Use the stairs.", ["The lift is broken.", "Use the stairs."]),
        ("As Lee et al. [7] show, it works. Go.", ["As Lee et al. [7] show, it works.", "Go."]),
        ("It is by Lee et al. [7, 9]. Go.", ["It is by Lee et al. [7, 9].", "Go."]),
        ("See Eq. (4) here. It works.[7] Go.", ["See Eq. (4) here.", "It works.[7]", "Go."]),
        ("Delivery address\nPayment method", ["Delivery address", "Payment method"]),
        ("delivery address\r\npayment method", ["delivery address", "payment method"]),
        ("Dear Ann,\nThanks for writing.", ["Dear Ann,", "Thanks for writing."]),
        ("The parcel never\r\narrived.", ["The parcel never\r\narrived."]),
        ("Send it to\nParis", ["Send it to\nParis"]),
        (f"{WIDE}\nSmith today.", [f"{WIDE}\nSmith today."]),
        (f"{WIDE}\nSmith today", [WIDE, "Smith today"]),
        ("1. Plug it\n   in.\n  - [x] press start", ["Plug it\n   in.", "press start"]),
        ("> Keep it\n> shut.\n>\n> Go on", ["Keep it\n> shut.", "Go on"]),
        ("## First steps\nare easy.", ["First steps", "are easy."]),
        ("-5 is cold.\n#tag it\n>50% agree", ["-5 is cold.", "#tag it", ">50% agree"]),
        ("ETF vs. REIT yield?", ["ETF vs. REIT yield?"]),
        ("Take vitamin C\u00a0.", ["Take vitamin C\u00a0."]),
        ("Ask Dr. Lee. Pay $4.50!", ["Ask Dr. Lee.", "Pay $4.50!"]),
        (
            'Click <a title="Go. Now">here</a>. Wait.',
            ['Click <a title="Go. Now">here</a>.', "Wait."],
        ),
    ],
)
def test_sentences(text, expected):
    assert [text[start:end] for start, end in sentences.split(text, "en")] == expected


PIECES = [*'aZé你.?。\n\xa0 "`😀>', "Hi. ", "<b>", "\r\n\r\n", "- ", "# ", "1. ", "et al. [7]"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_splitting_and_joining_loses_nothing(text):
    if text.strip():
        places = sentences.split(text, "en")
        joined = sentences.replace(text, places, [text[a:b] for a, b in places])
        assert joined in (text.strip(), text.rstrip())  # A marker keeps its indentation.
