"""Finds a method by its name: one of ours, an installed package's, or one that was registered."""

import importlib
import importlib.metadata
from collections.abc import Callable
from typing import Any, NamedTuple

from pg_jax.config import common_keys
from pg_jax.config.keys import Config, Key, Keys
from pg_jax.errors import UserError, nearest

_BASELINES = ("nmt", "residual_lstm", "vae_svg", "adversarial_nmt")
_MODULES = {"lm": "pg_jax.lm", "mcwgan": "pg_jax.mcwgan", "judge": "pg_jax.judge.tuning"}
_MODULES |= {name: f"pg_jax.baselines.{name}" for name in _BASELINES}
_ENTRY_POINTS = "pg_jax.methods"


class Registered(NamedTuple):
    keys: dict[str, Key]  # With those that every method has.
    build: Callable[[Config, Any], Any]
    check: Callable[[Config], None]


_registered: dict[str, Registered] = {}


def register(
    name: str,
    keys: Keys,
    build: Callable[[Config, Any], Any],
    check: Callable[[Config], None] = lambda config: None,
) -> None:
    """Makes `config.method = name` mean this method.

    `build(config, tokenizer)` returns its `Method`. `check(config)` raises a `UserError` for values
    that cannot work together.
    """
    if name in _MODULES and build.__module__ != _MODULES[name]:
        raise UserError(f"{name} is one of pg-jax's own methods. Give yours another name.")
    _registered[name] = Registered(common_keys.KEYS | dict(keys), build, check)


def find(name: str) -> Registered:
    """A name never leads to a file, so a model cannot bring code of its own."""
    if name not in _registered:
        found = importlib.metadata.entry_points(group=_ENTRY_POINTS) if name not in _MODULES else ()
        if module := (_MODULES | {entry.name: entry.module for entry in found}).get(name):
            importlib.import_module(module)  # It registers its method.
    if name not in _registered:
        meant = nearest(str(name), [*_MODULES, *_registered])
        raise UserError(
            f"config.method is {name!r}; did you mean {meant}? "
            "For a method of your own, add --import=FILE.py or install its package."
        )
    return _registered[name]
