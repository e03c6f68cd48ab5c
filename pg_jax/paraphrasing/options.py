"""What a caller may ask of a paraphraser, checked before any work."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from pg_jax.config import Config, split_list
from pg_jax.config.keys import integer, number
from pg_jax.decoding.sampling import Sampling
from pg_jax.errors import ArgumentError
from pg_jax.judge import checks
from pg_jax.text import languages

MAX_BEAMS = 64
_RULES = {
    "n": integer(1, 1000),
    "seed": integer(0, 2**63 - 1),
    "difference": number(0, 1),
    "temperature": number(0),
    "top_k": integer(0),
    "top_p": number(0, 1, above=True),
    "beams": integer(0, MAX_BEAMS),
    "batch_size": integer(1, 8192),
    "min_confidence": number(0, 1),
}
FROM_THE_MODEL = ("beams_first", "pivots", "default_difference", "default_confidence")
_SAMPLING = ("temperature", "top_k", "top_p")


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `pg-jax generate`; docs/generating.md explains each."""

    n: int = 3
    lang: str | None = None
    seed: int = 0
    difference: float | None = None
    keep: Sequence[str] = ()
    to: str | None = None
    via: str | None = None
    raw: bool = False
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    beams: int | None = None
    batch_size: int = 64
    skip_checks: Sequence[str] = ()
    min_confidence: float | None = None
    # No caller gives the rest: they come from the model.
    beams_first: int = 0
    pivots: Sequence[str] = ()
    default_difference: bool = False
    default_confidence: tuple[float, float] = 0.0, 0.0  # For the first output, and for later ones.

    def __post_init__(self) -> None:
        for name, rule in _RULES.items():
            value = getattr(self, name)
            if value is not None and (need := rule(value)):
                raise ArgumentError(f"--{name.replace('_', '-')} is {value!r}, but must be {need}.")
        if self.beams and any(getattr(self, name) is not None for name in _SAMPLING):
            raise ArgumentError(
                "--beams does not sample: leave out --temperature, --top-k and --top-p."
            )
        if self.beams and self.beams < self.n:
            raise ArgumentError(
                f"--n={self.n} outputs need --beams={self.n} or more. Or lower --n."
            )
        terms = split_list(self.keep) if isinstance(self.keep, str) else list(self.keep or ())
        if not all(isinstance(term, str) and term.strip() for term in terms):
            raise ArgumentError("--keep must be a list of words or phrases, none of them empty.")
        if terms and self.raw:
            raise ArgumentError(
                "--raw outputs are not checked, so --keep cannot hold. Leave one out."
            )
        object.__setattr__(self, "keep", tuple(" ".join(term.split()) for term in terms))
        object.__setattr__(self, "skip_checks", checks.skipped(self.skip_checks))
        checks.require_consistent(self.skip_checks, self.keep, self.min_confidence)

    def with_defaults(self, defaults: Config, known: Sequence[str]) -> "Options":
        """Fills in what was left to the model: `defaults` is its `config.decode`."""
        source = self.lang or (known[0] if len(known) == 1 else "en")
        filled: dict[str, Any] = {"lang": source, "via": self.via, "to": self.to or source}
        for flag, language in filled.items():
            filled[flag] = language and languages.code(str(language))
            if language is not None and filled[flag] not in known:
                raise ArgumentError(
                    f"--{flag} is {language!r}, but this model knows {', '.join(known)}."
                )
        translating = filled["to"] != filled["lang"]
        if translating and self.difference:
            raise ArgumentError("--difference is for paraphrases, not for translation with --to.")
        if self.difference is None:
            filled["difference"] = 0.0 if self.raw or translating else defaults.difference
            filled["default_difference"] = True
        if not translating:  # The model's thresholds were chosen for its paraphrases.
            key = "config.decode.min_confidence_by_language"
            items = (item.split("=") for item in split_list(defaults.min_confidence_by_language))
            by_language = {languages.required(name, key): float(least) for name, least in items}
            first = by_language.get(filled["lang"], defaults.min_confidence)
            filled["default_confidence"] = first, defaults.min_later_confidence
        others = [language for language in known if language != filled["lang"]]
        if not translating and not self.raw:
            # English is on one side of most corpora, and so is the best known.
            filled["pivots"] = tuple(sorted(others, key="en".__ne__)[: defaults.pivots])
        if defaults.via and not self.via and not translating:
            filled["via"] = defaults.via if defaults.via in others else next(iter(others), None)
        sampled = any(getattr(self, name) is not None for name in _SAMPLING)
        if self.beams is None and defaults.beams and not sampled and self.n <= MAX_BEAMS:
            filled["beams"] = max(defaults.beams, self.n)
        elif not self.beams:
            filled |= {name: defaults[name] for name in _SAMPLING if getattr(self, name) is None}
        filled["beams_first"] = defaults.beams_first if self.beams is None and not sampled else 0
        if self.min_confidence is not None and (self.raw or not defaults.judge):
            raise ArgumentError(
                "--min-confidence needs a judge, and none sees these outputs. The model needs a "
                "decode.judge, and --raw outputs are never judged."
            )
        return dataclasses.replace(self, **filled)

    def route(self) -> list[str]:
        """The languages from input to output, once defaults are filled in."""
        return [language for language in (self.lang, self.via, self.to) if language]

    def sampling(self, temperature_factor: float) -> Sampling:
        top_p = float(self.top_p) if self.top_p and self.top_p < 1 else None
        return Sampling(temperature_factor * (self.temperature or 0.0), top_p, self.top_k or 0)
