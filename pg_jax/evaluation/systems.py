"""What is scored: test inputs with their references, and each system's samples."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from pg_jax.errors import UserError
from pg_jax.text.folding import fold

COPY = "copy the input"
MAX_CHARACTERS = 5000  # ROUGE-L takes quadratic time.
MAX_SAMPLES = 100  # So does Self-BLEU.

log = logging.getLogger(__name__)


class Case(NamedTuple):
    source: str
    references: tuple[str, ...] = ()  # Every case has some, or none has.


class System(NamedTuple):
    name: str
    samples: Sequence[Sequence[str]]  # One or more for each case; "" where it gave nothing.


class Output(NamedTuple):
    case: Case
    text: str


def without_inputs_as_references(cases: Sequence[Case]) -> list[Case]:
    """Such a reference would reward copying. A case keeps it only where it has no other."""
    cleaned, removed, alone = [], 0, 0
    for source, references in cases:
        others = tuple(text for text in references if fold(text) != fold(source))
        removed += len(references) - len(others) if others else 0
        alone += bool(references and not others)
        cleaned.append(Case(source, others or references))
    if removed:
        log.warning(f"Left out {removed:,} references that repeat their input.")
    if alone:
        log.warning(f"{alone:,} inputs have only themselves as reference, which rewards copying.")
    return cleaned


def warn_if_tokenised(cases: Sequence[Case], systems: Sequence[System], language: str) -> None:
    marks = ".," if language == "fr" else ".,?!"  # French puts a space before the others.
    tokenised = re.compile(rf"\w ([{marks}]|'s|n't|&apos;\w*)( |$)|@@ |\u2581")
    texts_of = {
        "the inputs": [case.source for case in cases],
        "the references": [text for case in cases for text in case.references],
        **{system.name: [own[0] for own in system.samples if own[0]] for system in systems},
    }
    if names := [
        name
        for name, texts in texts_of.items()
        if 2 * sum(bool(tokenised.search(text)) for text in texts) > len(texts)
    ]:
        log.warning(
            f"The text of {' and '.join(names)} looks tokenised. Detokenise it, or its BLEU "
            "cannot be compared with that of plain text."
        )


def require_within_limit(text: str, place: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{place}: a text is over the limit of {MAX_CHARACTERS:,} characters.")


def require_distinct(names: Sequence[str], flag: str) -> None:
    for index, name in enumerate(names):
        if name in (COPY, *names[:index]):
            raise UserError(f"{flag} names {name} twice. Give each system once.")
