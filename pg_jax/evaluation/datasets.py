"""Turns a data file's examples into test cases."""

import logging
import random
from collections import Counter
from collections.abc import Iterable

from pg_jax.data.examples import POSITIVE, SAME_MEANING, Example
from pg_jax.errors import UserError
from pg_jax.evaluation.systems import Case, require_within_limit

log = logging.getLogger(__name__)


def cases(
    examples: Iterable[Example], language: str, references: int | None, limit: int | None
) -> list[Case]:
    """Paraphrase pairs give inputs with references; translations and plain text, inputs alone.

    With `references`, pairs that share an input or an image become one case.
    """
    for flag, value in {"--references": references, "--limit": limit}.items():
        if value is not None and value < 1:
            raise UserError(f"{flag} is {value}, but must be 1 or more.")
    groups: dict[object, Case] = {}
    alone: dict[str, Case] = {}
    unused: Counter[str] = Counter()
    for number, (source, target, a, b, label, image, _) in enumerate(examples, 1):
        for text in (source, target):
            require_within_limit(text, f"Example {number}")
        if language not in (a, b):
            unused[f"that are not in {language}"] += 1
        elif not source or a != b:
            text = target if b == language else source
            alone[text] = Case(text)
        elif label not in SAME_MEANING:
            unused[f"that are not labelled {POSITIVE}"] += 1
        else:
            key = (image or source) if references else number
            first, known = groups.get(key, Case(source))
            groups[key] = Case(
                first, known if known and target in (first, *known) else (*known, target)
            )
    if groups:
        unused["without a reference"] = len(alone)
    for reason, count in (+unused).items():
        log.warning(f"Left out {count:,} examples {reason}.")
    found = [Case(source, known[:references]) for source, known in (groups or alone).values()]
    if not found:
        raise UserError(f"The data has no paraphrase pair or sentence in {language}. Give --lang.")
    if limit and limit < len(found):  # Not the first ones: files are often sorted by length.
        found = [found[i] for i in sorted(random.Random(0).sample(range(len(found)), limit))]
    return found
