"""What a paraphraser returns."""

from collections import Counter
from typing import Any, NamedTuple, Self


class _Scored(NamedTuple):
    text: str
    score: float


class Paraphrase(_Scored):
    """Programs unpack it as `text, score`, so `confidence` is an attribute but not an item."""

    confidence: float | None  # None if no judge saw it.

    def __new__(cls, text: str, score: float, confidence: float | None = None) -> Self:
        made = super().__new__(cls, text, score)
        made.confidence = confidence
        return made

    def _replace(self, **changes: Any) -> Self:
        fields: dict[str, Any] = self._asdict() | {"confidence": self.confidence} | changes
        return type(self)(**fields)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, confidence={self.confidence!r})"


class Result(NamedTuple):
    text: str
    paraphrases: list[Paraphrase]
    note: str | None  # Why there are fewer than were asked for, or what was left as it was.
    rejected: Counter[str]  # Samples, by the check that they failed.


def refusal(text: str, note: str) -> Result:
    return Result(text, [], note, Counter())
