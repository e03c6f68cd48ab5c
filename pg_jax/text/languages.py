"""One code for each language, however a file or a user spells it."""

import functools
import re
from collections.abc import Iterable, Sequence

import pycountry

from pg_jax.errors import UserError

_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}|[a-z]{4}|\d{3})(?:[-_]\w{2,8})*)?")
# Corpora use these standard varieties, and one old code, where they mean the language.
_STANDARD = {"cmn": "zh", "arb": "ar", "pes": "fa", "zsm": "ms", "swh": "sw", "iw": "he"}
_FILE_ENDS = re.compile(r"(\.(txt|tsv|csv|jsonl?|ndjson|tmx))?(\.(gz|bz2|xz))?$", re.IGNORECASE)


@functools.lru_cache(4096)
def code(spelling: str) -> str | None:
    """Returns the shortest code of a language: `en` for `EN`, `eng`, `en-US` and `English`."""
    spelling = spelling.strip().lower()
    if not (tag := _TAG.fullmatch(spelling)):
        return getattr(pycountry.languages.get(name=spelling), "alpha_2", None)
    language, variant = tag.groups()
    # It must be a real region or script, so that `is_good` is not Icelandic.
    if variant and not variant.isdecimal() and variant != "uk":
        region = pycountry.countries.get(alpha_2=variant)
        if not region and not pycountry.scripts.get(alpha_4=variant):
            return None
    if language in _STANDARD:
        return _STANDARD[language]
    for field in ("alpha_2", "alpha_3", "bibliographic"):
        if found := pycountry.languages.get(**{field: language}):
            return getattr(found, "alpha_2", found.alpha_3)
    return None


def required(spelling: str, option: str) -> str:
    if not (language := code(spelling)):
        raise UserError(f"{option} has {spelling!r}, which is not a language code such as en.")
    return language


def require_known(found: Iterable[str], known: Sequence[str]) -> None:
    """A model that is trained further has markers and weights for its own languages alone."""
    if unknown := sorted(set(found) - set(known)):
        raise UserError(
            f"The data has {', '.join(unknown)}, but the model of config.train.init_from knows "
            f"only {', '.join(known)}. Leave that data out, as with config.data.languages."
        )


def common(spelling: str) -> str | None:
    """Returns only a two-letter code, as `dev` or `tok` in a file name is no rare language."""
    language = code(spelling)
    return language if language and len(language) == 2 else None


def in_name(name: str) -> list[str]:
    """Finds the languages in a name such as `news.spa`, `news.en-es.tsv` or `news.en.es.gz`."""
    parts = stem(name).split(".")[1:]
    if not parts:
        return []
    first, _, second = parts[-1].partition("-")
    if common(first) and common(second) and second.isupper() == first.isupper():  # Not `pt-BR`.
        spellings = [first, second]
    else:
        spellings = [part for part in parts[-2:] if "-" not in part or part == parts[-1]]
    return [found for s in spellings if (found := common(s))] if common(spellings[-1]) else []


def stem(name: str) -> str:
    return _FILE_ENDS.sub("", name, count=1)
