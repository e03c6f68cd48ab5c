"""Gives a language to the text of a file that states none, and checks it against a sample."""

import itertools
import logging
from collections import Counter

from pg_jax.data.examples import Example
from pg_jax.data.formats import UNSTATED, Found
from pg_jax.errors import UserError
from pg_jax.text import languages
from pg_jax.text.language_identifier import other_language

_EXAMPLES_SEEN, _TEXTS_JUDGED, _CHARACTERS_JUDGED = 200, 40, 300
_NO_LANGUAGE = "zxx"  # The identifier's answer for numbers and code.

log = logging.getLogger(__name__)


def filled_in(found: Found, name: str, default: str, strict: bool) -> Found:
    """Takes the language in the file's name, unless the text is clearly in the default one.

    With `strict`, text that is clearly not English is refused where English was merely assumed.
    Any other doubt is only a warning, as the identifier confuses close languages.
    """
    first = list(itertools.islice(found, _EXAMPLES_SEEN))
    named = languages.in_name(name)
    assumed = named or [default]
    language_of = dict(zip(UNSTATED, (assumed[0], assumed[-1]), strict=True))
    sides = [side for _, e in first for side in zip(e[:2], e[2:4], strict=True)]
    for language in dict.fromkeys(assumed):
        if not (texts := [text for text, own in sides if language_of.get(own) == language]):
            continue
        other = _clearly_another(texts, language)
        if other == default and default not in assumed:
            log.warning(f"{name} is taken to be in {default}: its text is not {language}.")
            language_of = {k: default if v == language else v for k, v in language_of.items()}
        elif other:
            doubt = f"{name} is taken to be in {language}, but its text looks like {other}."
            if named:
                log.warning(f"{doubt} Check its name.")
                continue
            doubt += (
                f" Give --default-language (config.data.default_language), or put the language "
                f"in the name, as in pairs.{other}.csv or pairs.{language}.csv."
            )
            if strict and language == "en":
                raise UserError(doubt)
            log.warning(doubt)
        elif language != default:
            log.info(f"{name} is taken to be in {language}, by its name.")
    for number, example in itertools.chain(first, found):
        source, target, a, b, label, image, others = example
        if a in language_of or b in language_of:
            a, b = language_of.get(a, a), language_of.get(b, b)
            example = Example(source, target, a, b, label, image, others)
        yield number, example


def _clearly_another(texts: list[str], language: str) -> str | None:
    """Each long text votes, since many short ones joined would make the identifier too sure."""
    longest = sorted({text.strip() for text in texts} - {""}, key=lambda text: (-len(text), text))
    sample = [text[:_CHARACTERS_JUDGED].lower() for text in longest[:_TEXTS_JUDGED]]
    readable = (text.encode(errors="ignore").decode() for text in sample)
    votes = Counter(other_language(text, language) for text in readable)
    del votes[None], votes[_NO_LANGUAGE]
    return next((other for other, count in votes.items() if 2 * count > len(sample)), None)
