"""Notices text that is clearly in another language than expected, and otherwise abstains."""

import functools

from py3langid.langid import MODEL_FILE, LanguageIdentifier

_CLEAR_ODDS, _FAIR_ODDS = 30, 3


def other_language(text: str, expected: str, clearly: bool = True) -> str | None:
    ranked = _identifier().rank(text)
    best, probability = ranked[0]
    odds = _CLEAR_ODDS if clearly else _FAIR_ODDS
    # A language that the identifier does not know cannot be judged.
    return best if probability > odds * dict(ranked).get(expected, 1) else None


@functools.cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
