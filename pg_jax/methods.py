"""Checks a config, and builds the method that it names."""

from collections.abc import Sequence

from pg_jax import config as configs
from pg_jax.config import Config, registry
from pg_jax.errors import UserError
from pg_jax.method import Method
from pg_jax.text.tokenizers import WORD_KINDS, Tokenizer


def validate(config: Config) -> None:
    configs.validate(config)
    if config.tokenizer.kind == "pretrained" and not config.model.get("pretrained"):
        raise UserError("config.tokenizer.kind=pretrained needs lm and config.model.pretrained.")
    if config.model.get("vectors") and config.tokenizer.kind not in WORD_KINDS:
        raise UserError("config.model.vectors needs config.tokenizer.kind=words or copying.")


def build(config: Config, tokenizer: Tokenizer) -> Method:
    check_round_trip(config.decode.via, tokenizer.languages)
    return registry.find(config.method).build(config, tokenizer)


def check_round_trip(via: str, languages: Sequence[str]) -> None:
    if via == "auto" and len(languages) < 2:
        raise UserError("A round trip needs translations, but the data is in one language.")
    if via not in ("", "auto", *languages):
        known = ", ".join(languages)
        raise UserError(f"config.decode.via is {via!r}, but must be auto or one of {known}.")
