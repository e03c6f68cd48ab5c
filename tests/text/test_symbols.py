import pytest

from pg_jax.data import readers
from pg_jax.text.symbols import adds_symbols


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("open the door", "open [it](door)"),
        ("press [enter] (twice)", "press [enter](twice)"),
        ("open the door", "open\u2028it"),
        ("open the door", "open\x85it"),
        ("open the door", "open \u202eit"),
        ("add one and one", " =1+1"),
        ("so 1+1 = two", "=1+1 is two"),
        ("@bob add it up", "@SUM(A1:A9)"),
        ("@bob add it up", "@ann add them"),
        ("it is cold", "-cold, it is"),
        ("do step 1 now", "1. Do the step"),
        ("rate it 5* now", "give it *5*"),
        ("tea and cake", "tea & cake"),
    ],
)
def test_markup_formulas_and_controls_are_not_added(source, output):
    assert adds_symbols(source, output)


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("It is well known", 'Yes: it\u2019s "well-known" \u2014 really; no?'),
        ("@bob add it up", "@bob, sum it"),
        ("Pay $5 (or 10%) now", "$5 (or 10%) is due"),
        ("Say hi to {name}", "{name}, hello!"),
        ("Tea & cake", "Cake with tea"),
        ("Dime la hora", "¿Qué hora es? ¡Dímelo!"),
        ("Il dit oui", "«\u00a0Oui\u202f!\u00a0», dit-il…"),
        ("Er sagt ja", "„Ja“, sagt er."),
        ("Read it (now)", "读一读《它》\uff08现在\uff09、好吗\uff1f"),
    ],
)
def test_plain_punctuation_and_the_sources_own_symbols_are_free(source, output):
    assert not adds_symbols(source, output)


def test_no_shipped_paraphrase_adds_a_symbol():
    pairs = [example[:2] for example in readers.read("sample:english")]
    assert len(pairs) > 10_000 and [pair for pair in pairs if adds_symbols(*pair)] == []
