"""Loads, overrides, validates and freezes a config."""

import contextlib
import contextvars
import json
import logging
import math
import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FrozenConfigDict

from pg_jax.config import upgrades
from pg_jax.errors import UserError, nearest

Config: TypeAlias = FrozenConfigDict
# Given a value, says what it must be instead, or returns None if it is valid.
Rule = Callable[[Any], str | None]
# A wheel holds configs/ inside the package; a checkout holds it alongside.
_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_pinned = contextvars.ContextVar[dict[str, upgrades.Values] | None]("pinned", default=None)

log = logging.getLogger(__name__)


def integer(low: int, high: int = 2**31 - 1) -> Rule:
    need = f"a whole number from {low} to {high}"
    return lambda value: None if type(value) is int and low <= value <= high else need


def number(low: float, high: float = math.inf, *, above: bool = False, below: bool = False) -> Rule:
    """A finite number in [low, high]; `above` and `below` leave out the ends."""
    need = f"a number {'above' if above else 'of at least'} {low:g}"
    if high < math.inf:
        need += f" and {'below' if below else 'at most'} {high:g}"

    def rule(value: Any) -> str | None:
        if type(value) not in (int, float) or not math.isfinite(value):
            return need
        on_open_end = (above and value == low) or (below and value == high)
        return None if low <= value <= high and not on_open_end else need

    return rule


def choice(*names: str) -> Rule:
    def rule(value: Any) -> str | None:
        if value in names:
            return None
        return f"one of {', '.join(names)} (did you mean {nearest(str(value), names)}?)"

    return rule


def ratio(value: Any) -> str | None:
    return None if value == 0 or not number(1)(value) else "0 for no limit, or at least 1"


def text(value: Any) -> str | None:
    return None if isinstance(value, str) else "text (write a list as a,b,c)"


def boolean(value: Any) -> str | None:
    return None if isinstance(value, bool) else "true or false"


# The keys that every method has: default and rule. docs/configs.md explains each.
_COMMON: dict[str, tuple[Any, Rule]] = {
    "method": ("", text),
    "seed": (0, integer(0)),
    "data.train": ("", text),
    "data.validation": ("", text),
    "data.monolingual": ("", text),
    "data.store": ("", text),
    "data.columns": ("", text),
    "data.encoding": ("", text),
    "data.delimiter": ("", text),
    "data.quoting": ("auto", choice("auto", "csv", "none")),
    "data.label_threshold": (0.0, number(0)),
    "data.max_length_ratio": (0.0, ratio),
    "data.same_numbers": (False, boolean),
    "data.languages": ("", text),
    "data.default_language": ("en", text),
    "data.pivot": ("", text),
    "data.both_directions": (True, boolean),
    "data.holdout": (2000, integer(0)),
    "data.max_tokens": (64, integer(1, 2048)),
    "data.temperature": (1.0, number(0.1)),
    "tokenizer.kind": ("subwords", choice("subwords", "words", "copying", "pretrained")),
    "tokenizer.vocab_size": (8000, integer(300, 1_000_000)),
    "tokenizer.sample": (200_000, integer(100)),
    "train.init_from": ("", text),
    "train.steps": (1000, integer(1)),
    "train.row_multiple": (8, integer(1)),
    "train.accumulate": (1, integer(1)),
    "train.sharding": ("data_parallel", choice("data_parallel", "fully_sharded")),
    "train.weight_axis": (0, integer(0)),
    "train.remat": (False, boolean),
    "train.precision": ("auto", choice("auto", "float32", "bfloat16")),
    "train.log_every": (50, integer(1)),
    "train.eval_every": (1000, integer(1)),
    "train.checkpoint_every": (1000, integer(1)),
    "train.keep_checkpoints": (3, integer(1)),
    "train.eval_sentences": (200, integer(0)),
    "train.sample_sentences": (24, integer(0)),
    "train.keep_best": ("loss", choice("loss", "bleu", "ibleu", "none")),
    "train.profile_step": (0, integer(0)),
    "train.peak_tflops": (0.0, number(0)),
    "decode.temperature": (1.0, number(0)),
    "decode.difference": (0.0, number(0, 1)),
    "decode.judge": ("", text),
    "decode.min_agreement": (0.9, number(0, 1, above=True)),
    "decode.min_confidence": (0.0, number(0, 1)),
    "decode.beams": (0, integer(0, 64)),
    "decode.beams_first": (0, integer(0, 64)),
    "decode.pivots": (0, integer(0, 16)),
    "decode.via": ("", text),
    "decode.top_k": (0, integer(0)),
    "decode.top_p": (1.0, number(0, 1, above=True)),
}


def defaults(method: str) -> ConfigDict:
    """The keys that every method has, for a file in configs/ to build on."""
    config = ConfigDict({"data": {}, "tokenizer": {}, "train": {}, "decode": {}})
    for key, (value, _) in _COMMON.items():
        _assign(config, key, value)
    config.method = method
    return config


def baseline(method: str, rival: str) -> ConfigDict:
    """A start for a system that is to be compared with the shipped config `rival`."""
    config, theirs = defaults(method), load(rival).as_configdict()
    decode = {key: theirs.decode[key] for key in config.decode}
    config.update(optimizer=theirs.optimizer.to_dict(), decode=decode)
    return scaled_like(config, rival)


def scaled_like(config: ConfigDict, rival: str) -> ConfigDict:
    """Takes the rival's data, vocabulary, first optimiser and reporting."""
    theirs = load(rival)
    for section in ("data", "tokenizer", "optimizer"):
        config[section].update(theirs[section].to_dict())
    for key in ("row_multiple", "log_every", "eval_every", "checkpoint_every"):
        config.train[key] = theirs.train[key]
    return config


def choose_variant(name: str, variants: Sequence[Callable[[], ConfigDict]]) -> ConfigDict:
    by_name = {variant.__name__: variant for variant in variants}
    if need := choice(*by_name)(name):
        raise UserError(f"The config's variant is {name!r}, but must be {need}.")
    return by_name[name]()


def load(spec: str, overrides: Mapping[str, str] | None = None) -> Config:
    """Reads `NAME:VARIANT` or `FILE.py[:VARIANT]`, then applies overrides given as text."""
    name, variant = spec, ""
    if ":" in spec and not spec.endswith(".py"):
        name, variant = spec.rsplit(":", 1)
    path, pinned = _find(name), _pinned.get()
    values = upgrades.upgraded(_run_file(path, variant, spec))
    if pinned is not None and path.resolve().parent == _SHIPPED:
        values = _as_pinned(f"{path.stem}:{variant or 'small'}", values, pinned)
    config = ConfigDict(values).lock()
    values = flatten(config)
    for key, given in (overrides or {}).items():
        if key not in values:
            raise _unknown_key(key, values)
        _assign(config, key, _parse(key, given, type(values[key])))
    return FrozenConfigDict(config)


@contextlib.contextmanager
def shipped_configs_pinned(pinned: dict[str, upgrades.Values]) -> Iterator[None]:
    """Makes `load` give these values for shipped configs, and add those that it has not met.

    A run pins the shipped configs that it began with. So its command means the same after they
    have changed, also where a user's file builds on one.
    """
    token = _pinned.set(pinned)
    try:
        yield
    finally:
        _pinned.reset(token)


def replace(config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy with new values for some dotted keys."""
    thawed = config.as_configdict()
    for key, value in changes.items():
        _assign(thawed, key, value)
    return Config(thawed)


def as_json(config: Config) -> upgrades.Values:
    return json.loads(config.as_configdict().to_json())


def validate(config: Config, method_rules: Mapping[str, Rule]) -> None:
    rules = {key: rule for key, (_, rule) in _COMMON.items()} | dict(method_rules)
    values = flatten(config)
    for key, value in values.items():
        if key not in rules:
            raise _unknown_key(key, rules)
        if need := rules[key](value):
            raise UserError(f"config.{key} is {value!r}, but must be {need}.")
    if missing := sorted(rules.keys() - values.keys()):
        raise UserError(f"The config lacks {', '.join(missing)}. Start from a shipped config.")


def flatten(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Every value under its dotted key."""
    values = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            values.update(flatten(value, f"{prefix}{key}."))
        else:
            values[prefix + key] = value
    return values


def split_list(commas: str) -> list[str]:
    return [item.strip() for item in commas.split(",") if item.strip()]


def _assign(config: ConfigDict, key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    (config[section] if section else config)[name] = value


def _run_file(path: Path, variant: str, spec: str) -> upgrades.Values:
    try:
        get_config = runpy.run_path(str(path)).get("get_config", lambda *_: None)
        config = get_config(variant) if variant else get_config()
    except (AttributeError, KeyError, TypeError, NameError, SyntaxError) as error:
        # ml-collections raises the first three for an unknown key or a value of the wrong type.
        raise UserError(f"{spec}: {' '.join(str(error).split())}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path} must define get_config, which returns a ConfigDict.")
    return config.to_dict()


def _as_pinned(
    name: str, values: upgrades.Values, pinned: dict[str, upgrades.Values]
) -> upgrades.Values:
    kept = upgrades.upgraded(pinned.setdefault(name, values))
    then, now = flatten(ConfigDict(kept)), flatten(ConfigDict(values))
    if changed := [f"{key}={value!r}" for key, value in then.items() if now.get(key) != value]:
        log.info(f"{name} has changed since this run began, which keeps {', '.join(changed)}.")
    return kept


def _find(name: str) -> Path:
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise UserError(f"The config file {name} does not exist.")
        return Path(name)
    shipped = {path.stem: path for path in _SHIPPED.glob("*.py")}
    if name not in shipped:
        raise UserError(
            f"No config is named {name!r}; did you mean {nearest(name, shipped)}? "
            "Give NAME:VARIANT or FILE.py:VARIANT."
        )
    return shipped[name]


def _parse(key: str, given: str, kind: type) -> Any:
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[given.lower()]
        if kind is int and float(given).is_integer():  # Takes 1e5, which int() does not.
            return int(float(given))
        return kind(given)
    except (KeyError, ValueError):
        need = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise UserError(f"config.{key} is {given!r}, but must be {need}.") from None


def _unknown_key(key: str, valid: Mapping[str, Any]) -> UserError:
    # A right name in the wrong section is a likelier slip than a near spelling elsewhere.
    namesakes = [other for other in valid if other.split(".")[-1] == key.split(".")[-1]]
    suggestion = nearest(key, namesakes or valid)
    return UserError(f"config.{key} is not a config key; did you mean config.{suggestion}?")
