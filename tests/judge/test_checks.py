from pathlib import Path

import pytest

from pg_jax import UserError, check
from pg_jax.data import readers
from pg_jax.judge.checks import Checks, overlap, skipped
from pg_jax.judge.dates import changes_a_date

REFUND = "Refund $418.50 by 3 May."
POLICY = "Policy 77-AB-1042 covers calls to +44 20 7946 0000."
ALERTS = "Hi {first_name}, you have %d new <b>alerts</b>."
HIRE = "Did NASA hire Maria O'Neil in Houston?"
ROUTER = "Do not restart the router."


def fault(source, output, route=("en", "en"), keep=()):
    return Checks(source, route, keep, lambda word: word == "Maria").fault(output)


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        (REFUND, "By 3 May, pay back $418.50.", None),
        (REFUND, "By 3 May, pay back $418.5.", "protected text"),
        (REFUND, "By 3 May, pay back €418.50.", "protected text"),
        (REFUND, "By 3 May 2020, pay back $418.50.", "protected text"),
        (REFUND, "By 3 March, pay back $418.50.", "name"),
        (REFUND, "refund $418.50, by 3 may!", "copy"),
        (POLICY, "Calls to +44 20 7946 0000 are covered by policy 77-AB-1042.", None),
        (POLICY, "Calls to +44 7946 20 0000 are covered by policy 77-AB-1042.", "protected text"),
        (ALERTS, "Hello {first_name}, %d new <b>alerts</b> await.", None),
        (ALERTS, "Hello {name}, %d new <b>alerts</b> await.", "protected text"),
        (ALERTS, "Hello {first_name}, %d new </b>alerts<b> await.", "protected text"),
        ("%s sent %d files.", "%d files came from %s.", "protected text"),
        (HIRE, "Was Maria O'Neil hired by NASA in Houston?", None),
        (HIRE, "Was Maria hired by NASA in Houston?", "name"),
        (HIRE, "Was Maria O'Neil hired by NASA in Houston, Texas?", "name"),
        (HIRE, "NASA hired Maria O'Neil in Houston.", "question"),
        ("Maria left early.", "She went away early.", "name"),
        ("Everyone left early.", "They all went away early.", None),
        (ROUTER, "Don't reboot the router.", None),
        (ROUTER, "Reboot the router.", "negation"),
        ("Restart the router.", "Never reboot the router.", "negation"),
        (ROUTER, "Do not reboot the the router.", "loop"),
        (
            ROUTER,
            "Do not reboot the router, as that would cut off everyone who is online.",
            "length",
        ),
        (ROUTER, "Do not reboot the r\ufffdter.", "protected text"),
        (ROUTER, "...", "empty"),
        ("When is the shop opening?", "What time does the shop close?", "opposite"),
        ("The shop opens and closes.", "The store is opened, then closed.", None),
        ("Two dogs run.", "Three dogs are running.", "number word"),
        ("The lift is broken.", "El ascensor está roto.", "language"),
    ],
)
def test_faults(source, output, expected):
    assert fault(source, output) == expected


@pytest.mark.parametrize(
    "change",
    [
        *["src/main.py lib/main.py", "my-shop.com my-store.com", "t.co/a?id=x t.co/a?id=y"],
        *["main.c main.h", ".env .bashrc", r"C:\temp D:\temp", "user-id_x user-id_y"],
        *["5+mg/kg 5+mg/ml", "5+m² 5+m³", "5\u00a0€ 5", "50+dollars 50+euros", "5万元 5亿元"],
        *["<5 >5", "\u20135 5", "020+7946+0000 020+0000+7946"],
        *["%lu %ld", "%name% %user%", "[name] [user]", "%{name} {name}", ":smile: :cry:"],
        *["plan+B plan+C", "the+U.S. the+U.K.", "havent have"],
    ],
)
def test_small_changes_that_matter_are_caught(change):
    before, after = (side.replace("+", " ") for side in change.split(" "))
    source = f"They want to use {before} for this."
    assert fault(source, f"For this they wish to use {' '.join(before.split())} here.") is None
    assert fault(source, f"For this they wish to use {after} here.")


def rewrites(text):
    return [[side.strip() for side in line.split("|")] for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    rewrites("""
    book it on monday | reserve it on tuesday | date
    book the room on monday | reserve the room | date
    book it for fri | reserve it for friday |
    book it on sat | reserve it on sun | date
    book it next firday | reserve it next friday |
    we open in may | we start trading in march | date
    we open in may | we may start trading | date
    it is due 3 may | it falls due soon, on the 3 | date
    we open in may | may is when we start trading |
    this may take a while | this might take a while |
    they plan to march home | they intend to walk home |
    she sat in the sun | she was seated in the sunshine |
    bring at least 5 pens | bring at most 5 pens | bound
    bring at least 5 pens | take along 5 pens | bound
    bring 5 pens | take along up to 5 pens | bound
    bring at least 5 pens | bring more than 5 pens | bound
    bring at least 5 pens | bring 5 or more pens |
    bring at least 5 pens | bring 5 pens or fewer | bound
    bring at least five pens | bring no fewer than five pens |
    bring up to 5 pens | bring a maximum of 5 pens |
    bring no more than 5 pens | bring more than 5 pens | bound
    do not bring more than 5 pens | bring no more than 5 pens |
    bring at least 5 pens and at most 9 | bring at most 5 pens and at least 9 | bound
    bring at least 5 pens and at least 9 cups | take at least 5 pens and 9 cups | bound
    it cost nearly $40 | the price was almost $40 |
    it cost nearly $40 | the price was about $40 | bound
    it cost more than $40 | the price was over $40 |
    it cost more than $40 | the price was under $40 | bound
    it took about an hour | it lasted an hour | bound
    nearly all of them left | all of them went away | bound
    it grew over three years | it got bigger in three years |
    tell me about the plan | describe the plan |
    the bus left before the train | the train left after the bus |
    the bus left before the train | the bus departed after the train | opposite
    call me before lunch | phone me after the meal | opposite
    tea is cheaper than milk | milk is more expensive than tea |
    tea is cheaper than milk | tea is more expensive than milk | opposite
    tea is cheaper than milk | tea is less expensive than milk |
    tea is more expensive than milk | milk is less cheap than tea | opposite
    turn on the light | switch off the lamp | opposite
    i want the alarm on | i would like the alarm off | opposite
    we set off at dawn | we departed on the stroke of dawn |
    we walked 5 miles | we went 5 kilometres on foot | unit
    we walked 5 meters | we went 5 metres on foot |
    it lasts 3 days | it goes on for 3 weeks | unit
    it rose from 10 to 12 | it went up from 12 to 10 | number order
    it rose from 10 to 12 | it climbed to 12 from 10 |
    we have 3 cats and 5 dogs | we own 5 cats and 3 dogs | number order
    we have 3 cats and 5 dogs | we own 5 dogs and 3 cats |
    put it in src/main now | move it to src/core now | name
    bring tea and/or cake | take tea, cake or both |
    how do i pay | how can i make a payment? |
    how do i pay | what is the way to pay |
    how do i pay | i pay like this. | question
    it broke so what should i do | what do i do now that it broke? |
    the parcel came | did the parcel come | question
    do the dishes | are the dishes done? | question
    when it rains we stay in | do we stay in when it rains? | question
    could not save the file | the file could not be saved |
    open the door | open it (the door) | symbol
    Turn up the television. | Make the TV louder. |
    """),
)
def test_days_bounds_and_opposites(source, output, expected):
    assert fault(source, output) == (expected or None)


@pytest.mark.parametrize(
    ("name", "reason"), [("colon-placeholder", "protected text"), ("bare-question", "question")]
)
def test_a_lost_placeholder_and_a_new_question_fail(name, reason):
    _, *lines = (Path(__file__).parents[1] / "cases" / f"{name}.tsv").read_text().splitlines()
    sources, outputs = zip(*(line.split("\t") for line in lines), strict=True)
    assert [result.reason for result in check(sources, outputs, judge=None)] == [reason] * 2


def test_a_skipped_check_leaves_the_later_ones_on():
    def fault_without(names):
        checks = Checks("Pay on monday.", ("en", "en"), (), bool, skipped(names))
        return checks.fault("Pay on friday?")

    assert fault_without("number_word") == "date" and fault_without(["date"]) == "question"
    assert fault_without("Question, date") is None
    with pytest.raises(UserError, match="cannot skip 'empty'"):
        skipped("empty")


def test_foreign_names_do_not_make_a_foreign_sentence():
    assert fault("Has Beyoncé reached São Paulo?", "Is Beyoncé in São Paulo?") is None
    assert fault("The lift is broken.", "Der Aufzug ist leider kaputt.", ("de", "en")) == "language"


def test_kept_terms_are_kept_and_not_invented():
    assert fault("Buy the gold plan.", "Get the gold package.") is None
    assert fault("Buy the gold plan.", "Get the gold package.", keep=["gold plan"])
    assert fault("Buy the gold package.", "Get the gold plan.", keep=["gold plan"])


def test_other_languages_have_their_own_rules():
    assert fault("Ich kaufe ein Auto.", "Ich kaufe einen Wagen.", ("de", "de")) is None
    assert fault("No como nunca carne.", "Jamás como carne.", ("es", "es")) is None
    assert fault("No como carne.", "Yo como carne.", ("es", "es")) == "negation"
    assert fault("Tengo dos gatos.", "Yo tengo tres gatos.", ("es", "es")) == "number word"
    assert fault("dónde está el tren", "¿dónde se halla el tren?", ("es", "es")) is None
    assert fault("el tren ya llegó", "¿ya ha llegado el tren?", ("es", "es")) == "question"


def test_a_translation_keeps_spans_and_must_change_language():
    assert fault("I have 3 cars in London.", "Tengo 3 coches en Londres.", ("en", "es")) is None
    assert fault("I have 3 cars.", "Tengo 4 coches.", ("en", "es")) == "protected text"
    assert fault("Where did you put the keys?", "Where did you put the keys?", ("en", "es"))


def test_overlap_by_hand():
    assert overlap("a b c x", "A b, c d") == pytest.approx((3 / 4 + 2 / 3 + 1 / 2 + 0) / 4)


def test_the_shipped_sample_passes_its_own_checks():
    pairs = [example[:2] for example in readers.read("sample:paraphrases")]
    assert len(set(pairs)) >= 600
    assert [pair for pair in pairs if fault(*pair)] == []


def test_a_month_that_is_typed_against_its_day_is_still_a_date():
    assert changes_a_date("i paid on 5feb", "I paid on 5 March.")
    assert not changes_a_date("i paid on 5feb", "I paid on 5 February.")
