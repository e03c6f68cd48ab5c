import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pg_jax.data.filters import Filters
from pg_jax.evaluation.measures.faults import faults
from pg_jax.evaluation.systems import Case, Output
from pg_jax.judge.checks import Checks
from pg_jax.text import numbers

SAME = [
    *[("1,000.5", other) for other in ("1.000,5", "1 000,5", "1\u202f000,5", "1'000.5", "1000.5")],
    ("1,000.5", "١٬٠٠٠٫٥"),
    ("100,000", "१,००,०००"),
    ("12.5", "１２．５"),
    ("0.125", "0,125"),
    ("0.5", ".5"),
    ("-5", "\u22125"),
    ("-$5", "-5 $"),
    ("-5", "温度是-5度"),
    ("7:30", "7.30"),
    ("1 1/2", "1½"),
    ("3 of 4", "4, not 3"),
    ("10%-20%", "10 % to 20 %"),
    ("1990-1995", "1990年-1995年"),
    ("COVID-19", "COVID 19"),
]
DIFFERENT = [
    *[("1.5", "15"), ("1,5", "15"), ("-5", "5"), ("\u20135", "5"), ("-$5", "$5"), (".5", "5")],
    *[("0.125", "125"), ("1234.567", "1234567"), ("1,000.500", "1,000,500"), ("7:30", "730")],
    *[("3.10", "3.1"), ("12", "21"), ("5 and 5", "5"), ("½", "¼"), ("10²", "102"), ("٣", "4")],
]


def verdicts(before, after):
    """Whether the training filter, the measure and checked generation each accept the change."""
    source, output = f"They want to use {before} for this.", f"For this they wish to use {after}."
    measured = faults([Output(Case(source), output)])
    return (
        not Filters(same_numbers=True).fault(source, output, "1", identical=False),
        measured.scores["numbers_kept"](measured.numbers_NxK.sum(axis=0)) == 100,
        Checks(source, ("en", "en"), (), lambda _: False).fault(output) is None,
    )


@pytest.mark.parametrize(("before", "after"), SAME)
def test_another_spelling_is_the_same_number(before, after):
    filter_accepts, measure_accepts, _ = verdicts(before, after)
    assert filter_accepts and measure_accepts


@pytest.mark.parametrize(("before", "after"), DIFFERENT)
def test_another_value_is_accepted_nowhere(before, after):
    assert verdicts(before, before) == (True, True, True)
    assert verdicts(before, after) == (False, False, False)


@pytest.mark.parametrize(
    ("before", "after"), [("1,000", "1000"), ("$5", "€5"), ("5 kg", "5 g"), ("<5", ">5")]
)
def test_checked_generation_also_wants_the_same_spelling_unit_and_bound(before, after):
    assert verdicts(before, after) == (True, True, False)


@given(
    value=st.decimals(-(10**12), 10**12, places=2),
    marks=st.sampled_from([",.", ".,", " ,", "\xa0,", "'.", "\u066c\u066b"]),
    zero=st.sampled_from("0\u0660\u0966\u0e50\uff10"),
)
def test_a_number_that_python_formats_is_read_back(value, marks, zero):
    digits = "".join(chr(ord(zero) + digit) for digit in range(10))
    written = f"{value:,}".translate(str.maketrans(",.0123456789", marks + digits))
    assert numbers.values(f"It is {written}, they say.") == [str(value)]


@pytest.mark.parametrize("piece", ["1", "1,", "11,", "111 ", "-", "-.", "1²"])
def test_a_long_line_takes_no_quadratic_time(piece):
    start = time.process_time()
    numbers.values(piece * 100_000 + "1")
    assert time.process_time() - start < 5
