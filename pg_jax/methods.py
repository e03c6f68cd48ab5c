"""Finds a method by its name, and holds the baselines.

A method is a module with `RULES` (its own config keys), `check(config)` (what must hold between
keys) and `build(config, tokenizer) -> Method`. It may also have `SIZE_KEYS` and `later_keys`,
which `size_keys` and `later_keys` below explain. The two papers have packages of their own. Any
module of this package is a method too, unless its name starts with an underscore.
"""

import importlib
from collections.abc import Sequence
from types import ModuleType

from pg_jax import config as configs
from pg_jax.config import Config
from pg_jax.errors import UserError
from pg_jax.method import Method
from pg_jax.text.tokenizers import WORD_KINDS, Tokenizer

_PAPERS = ("lm", "mcwgan")


def validate(config: Config) -> None:
    module = _module(config)
    configs.validate(config, module.RULES)
    if config.tokenizer.kind == "pretrained" and not config.model.get("pretrained"):
        raise UserError("config.tokenizer.kind=pretrained needs lm and config.model.pretrained.")
    if config.model.get("vectors") and config.tokenizer.kind not in WORD_KINDS:
        raise UserError("config.model.vectors needs config.tokenizer.kind=words or copying.")
    module.check(config)


def build(config: Config, tokenizer: Tokenizer) -> Method:
    check_round_trip(config.decode.via, tokenizer.languages)
    return _module(config).build(config, tokenizer)


def check_round_trip(via: str, languages: Sequence[str]) -> None:
    if via == "auto" and len(languages) < 2:
        raise UserError("A round trip needs translations, but the data is in one language.")
    if via not in ("", "auto", *languages):
        known = ", ".join(languages)
        raise UserError(f"config.decode.via is {via!r}, but must be auto or one of {known}.")


def size_keys(config: Config) -> tuple[str, ...]:
    """Returns patterns for the keys outside `config.model` that set the shapes of weights."""
    return getattr(_module(config), "SIZE_KEYS", ())


def later_keys(saved: Config, config: Config, step: int) -> tuple[str, ...]:
    """Returns patterns for the keys that may change, as the first `step` steps did not use them."""
    return getattr(_module(saved), "later_keys", lambda *_: ())(saved, config, step)


def _module(config: Config) -> ModuleType:
    name = config.get("method")
    baselines = ("nmt", "residual_lstm", "vae_svg", "adversarial_nmt")
    if need := configs.choice(*_PAPERS, *baselines)(name):
        raise UserError(f"config.method is {name!r}, but must be {need}.")
    return importlib.import_module(
        f"pg_jax.{name}" if name in _PAPERS else f"pg_jax.baselines.{name}"
    )
