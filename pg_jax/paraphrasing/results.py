"""What a paraphraser returns."""

from collections import Counter
from typing import NamedTuple


class Paraphrase(NamedTuple):
    text: str
    score: float


class Result(NamedTuple):
    text: str
    paraphrases: list[Paraphrase]
    note: str | None  # Why there are fewer than were asked for, or what was left as it was.
    rejected: Counter[str]  # Samples, by the check that they failed.


def refusal(text: str, note: str) -> Result:
    return Result(text, [], note, Counter())
