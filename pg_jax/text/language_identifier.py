"""Notices text that is clearly in another language than expected, and otherwise abstains."""

import functools
from collections.abc import Collection

from py3langid.langid import MODEL_FILE, LanguageIdentifier

_CLEAR_ODDS, _FAIR_ODDS = 30, 3


def knows(language: str) -> bool:
    return language in dict(_identifier().rank(""))


def other_language(
    text: str, expected: str, clearly: bool = True, among: Collection[str] = ()
) -> str | None:
    """Returns the likeliest language, if it is much likelier than the expected one."""
    chances = dict(_identifier().rank(text))  # The likeliest comes first.
    best = next((language for language in chances if language in among), next(iter(chances)))
    odds = _CLEAR_ODDS if clearly else _FAIR_ODDS
    # A language that the identifier does not know cannot be judged.
    return best if chances[best] > odds * chances.get(expected, 1) else None


@functools.cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
