"""A simple intent classifier and slot tagger. Their settings are common ones, and are untuned."""

import re
import tempfile
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]  # It has text, intent and entities.
Slot = tuple[int, int, str]

_TOKEN = re.compile(r"\w+|\S")


def accuracy(train: Sequence[Row], test: Sequence[Row]) -> float:
    """Logistic regression on the TF-IDF of words and word pairs."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(features, LogisticRegression(C=10, max_iter=1000))
    model.fit([row["text"] for row in train], [row["intent"] for row in train])
    return 100 * model.score([row["text"] for row in test], [row["intent"] for row in test])


def slot_f1(train: Sequence[Row], test: Sequence[Row]) -> float:
    """A linear-chain CRF. A slot is right only if its label and both of its ends are."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"c2": 0.1, "max_iterations": 50}, verbose=False)
    for row in train:
        trainer.append(_features(row["text"]), tags(row))
    tagger = pycrfsuite.Tagger()
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        tagger.open(file.name)
        guesses = [from_tags(row["text"], tagger.tag(_features(row["text"]))) for row in test]
    return f1(guesses, [slots(row) for row in test])


def f1(guesses: Sequence[set[Slot]], answers: Sequence[set[Slot]]) -> float:
    right = sum(len(ours & theirs) for ours, theirs in zip(guesses, answers, strict=True))
    return 200 * right / (sum(map(len, guesses)) + sum(map(len, answers)))


def slots(row: Row) -> set[Slot]:
    """Without the spaces that a few of SNIPS's slots have at an end."""
    found = set()
    for slot in row["entities"]:
        value = row["text"][slot["start"] : slot["end"]]
        start = slot["end"] - len(value.lstrip())
        found.add((start, start + len(value.strip()), slot["label"]))
    return found


def tags(row: Row) -> list[str]:
    tokens = list(_TOKEN.finditer(row["text"]))
    found = ["O"] * len(tokens)
    for start, end, label in sorted(slots(row)):
        inside = [i for i, token in enumerate(tokens) if start <= token.start() < end]
        for i in inside:
            found[i] = f"{'B' if i == inside[0] else 'I'}-{label}"
    return found


def from_tags(text: str, tagged: Sequence[str]) -> set[Slot]:
    found: list[Slot] = []
    for token, tag, before in zip(_TOKEN.finditer(text), tagged, ["O", *tagged], strict=False):
        if tag != "O":
            goes_on = tag[0] == "I" and tag[2:] == before[2:]
            found.append((found.pop()[0] if goes_on else token.start(), token.end(), tag[2:]))
    return set(found)


def _features(text: str) -> list[list[str]]:
    tokens = _TOKEN.findall(text)
    padded = ["<s>", "<s>", *(token.lower() for token in tokens), "</s>", "</s>"]
    return [
        [
            "bias",
            f"suffix={token[-3:].lower()}",
            f"shape={token[0].isupper()},{token.isdigit()}",
            *(f"word{step:+}={padded[i + 2 + step]}" for step in range(-2, 3)),
        ]
        for i, token in enumerate(tokens)
    ]
