import pytest

from pg_jax.text.casing import restored

COMMON = {"what", "is", "how", "i", "it", "why"}


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("What is similar to 4Shared?", "what is like 4shared?", "What is like 4Shared?"),
        ("Is the iPhone OK?", "iphone: is it ok?", "iPhone: is it OK?"),
        ("Zanzibar is how far?", "how far is zanzibar?", "How far is Zanzibar?"),
        ("How to learn C++?", "how do i learn c + +?", "How do I learn C++?"),
        ("It fails. Why?", "why? it fails.", "Why? It fails."),
        ("what is NASA?", "what does nasa do?", "what does NASA do?"),
        ("Why vitamin A?", "is vitamin a a need?", "Is vitamin A a need?"),
        ("Why?", "", ""),
    ],
)
def test_an_output_gets_the_case_and_spacing_of_its_input(source, output, expected):
    assert restored(output, source, COMMON, "en") == expected


def test_only_english_capitalises_i():
    assert restored("dove sono i libri?", "Dove stanno?", {"dove"}, "it") == "Dove sono i libri?"
