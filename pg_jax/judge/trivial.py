"""Tells an English rewrite that changes next to nothing."""

import regex

from pg_jax.judge.word_classes import stem
from pg_jax.text.words import words

_NOT = regex.compile(r"\b(\w+?)(?:n['\u2019]t|(?<=[Cc]an)not)\b")
_BEFORE_NOT = {"ca": "can", "wo": "will"}
# Articles, and the verbs that contract.
_UNNOTICED = frozenset("a an the that am m is s are re have has had ve will ll would d".split())  # noqa: SIM905


def is_trivial(source: str, output: str) -> bool:
    """Whether only an article, a "that", a contraction, an ending or punctuation has changed."""
    return _skeleton(source) == _skeleton(output)


def _skeleton(text: str) -> list[str]:
    spelled_out = _NOT.sub(lambda found: f"{_BEFORE_NOT.get(found[1].lower(), found[1])} not", text)
    return [stem(word) for word in words(spelled_out) if word not in _UNNOTICED]
