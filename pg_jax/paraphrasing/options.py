"""What a caller may ask of a paraphraser, checked before any work."""

import dataclasses
from collections.abc import Sequence

from pg_jax.config import Config, integer, number
from pg_jax.decoding.sampling import Sampling
from pg_jax.errors import UserError

_RULES = {
    "n": integer(1, 1000),
    "seed": integer(0, 2**63 - 1),
    "temperature": number(0),
    "top_k": integer(0),
    "top_p": number(0, 1, above=True),
    "beams": integer(0, 64),
}


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `pg-jax generate`; docs/generating.md explains each."""

    n: int = 3
    lang: str | None = None
    seed: int = 0
    to: str | None = None
    via: str | None = None
    raw: bool = False
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    beams: int = 0

    def __post_init__(self) -> None:
        for name, rule in _RULES.items():
            value = getattr(self, name)
            if value is not None and (need := rule(value)):
                raise UserError(f"--{name.replace('_', '-')} is {value!r}, but must be {need}.")
        if self.beams and (self.temperature, self.top_k, self.top_p) != (None, None, None):
            raise UserError(
                "--beams does not sample: leave out --temperature, --top-k and --top-p."
            )
        if 0 < self.beams < self.n:
            raise UserError(f"--n={self.n} outputs need --beams={self.n} or more. Or lower --n.")

    def route(self, known: Sequence[str]) -> list[str]:
        """The languages from input to output."""
        source = self.lang or (known[0] if len(known) == 1 else "en")
        route = {"--lang": source, "--via": self.via, "--to": self.to or source}
        for flag, language in route.items():
            if language is not None and language not in known:
                raise UserError(f"{flag} is {language!r}, but this model knows {', '.join(known)}.")
        return [language for language in route.values() if language is not None]

    def sampling(self, defaults: Config) -> Sampling:
        """`defaults` is the model's `config.decode`."""
        temperature, top_k, top_p = (
            defaults[name] if getattr(self, name) is None else getattr(self, name)
            for name in ("temperature", "top_k", "top_p")
        )
        return Sampling(float(temperature), float(top_p) if top_p < 1 else None, top_k)
