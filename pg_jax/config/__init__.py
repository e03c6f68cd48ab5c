"""Loads, overrides, validates and freezes a config."""

import contextvars
import json
import runpy
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict, FrozenConfigDict

from pg_jax.config import registry
from pg_jax.config.keys import Config, choice
from pg_jax.errors import UserError, nearest

# A wheel holds configs/ inside the package; a checkout holds it alongside.
_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# While a file runs: the shipped configs that it has loaded, each by name.
_loaded = contextvars.ContextVar[dict[str, Config]]("loaded")


class Request(NamedTuple):
    """A config, and how it was asked for."""

    config: Config
    based_on: str = ""  # The shipped config that it starts from, such as lm:small.
    own_keys: frozenset[str] | None = None  # Those that the user has set. None stands for all.


def load(spec: str, overrides: Mapping[str, str] | None = None) -> Config:
    """Reads `NAME:VARIANT` or `FILE.py[:VARIANT]`, then applies overrides given as text."""
    return request(spec, overrides or {}).config


def request(spec: str, overrides: Mapping[str, str]) -> Request:
    name, variant = spec, ""
    if ":" in spec and not spec.endswith(".py"):
        name, variant = spec.rsplit(":", 1)
    path, bases = _find(name), dict[str, Config]()
    context = contextvars.copy_context()
    context.run(_loaded.set, bases)
    config = context.run(_run_file, path, variant, spec)
    config.method = overrides.get("method", config.get("method", ""))
    keys = registry.find(config.method).keys
    _add_defaults(config)
    if path.resolve().parent == _SHIPPED:
        bases = {f"{path.stem}:{variant or 'small'}": Config(config.to_dict())}
    _loaded.get({}).update(bases)

    # The config is frozen only now, so that a value from `get_ref` follows an override.
    for key, given in overrides.items():
        if key not in keys:
            raise _unknown_key(key, keys)
        _assign(config, key, _parse(key, given, type(keys[key].default)))
    if len(bases) != 1:
        return Request(Config(config.to_dict()))
    ((based_on, base),) = bases.items()
    shipped = flatten(base)
    own_keys = {key for key, value in flatten(config).items() if value != shipped.get(key)}
    return Request(Config(config.to_dict()), based_on, frozenset(own_keys | set(overrides)))


def from_stored(values: Mapping[str, Any]) -> Config:
    """A config as a run or an export keeps it. Keys that were added since take their defaults."""
    _add_defaults(config := ConfigDict(values))
    return Config(config)


def defaults(method: str) -> ConfigDict:
    """Every key of a method with its default, for a config file to build on."""
    _add_defaults(config := ConfigDict({"method": method}))
    return config


def baseline(method: str, rival: str) -> ConfigDict:
    """A start for a system that is to be compared with the shipped config `rival`."""
    config, theirs = defaults(method), load(rival).as_configdict()
    config.decode.update({key: theirs.decode[key] for key in config.decode})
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


def replace(config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy with new values for some dotted keys."""
    thawed = config.as_configdict()
    for key, value in changes.items():
        _assign(thawed, key, value)
    return Config(thawed)


def as_json(config: Config) -> dict[str, Any]:
    return json.loads(config.as_configdict().to_json())


def validate(config: Config) -> None:
    method = registry.find(config.method)
    for key, value in flatten(config).items():
        if key not in method.keys:
            raise _unknown_key(key, method.keys)
        if need := method.keys[key].rule(value):
            raise UserError(f"config.{key} is {value!r}, but must be {need}.")
    method.check(config)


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


def run_users_file(path: Path, what: str) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"The {what} {path} does not exist.")
    return runpy.run_path(str(path))


def _add_defaults(config: ConfigDict) -> None:
    present = flatten(config)
    with config.unlocked():
        for key, declared in registry.find(config.method).keys.items():
            if key not in present:
                _assign(config, key, declared.default)


def _assign(config: ConfigDict, key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    if section and section not in config:
        config[section] = {}
    with config.ignore_type():  # A file may have written 0 for 0.0. Rules check the types.
        (config[section] if section else config)[name] = value


def _run_file(path: Path, variant: str, spec: str) -> ConfigDict:
    try:
        get_config = run_users_file(path, "config file").get("get_config", lambda *_: None)
        config = get_config(variant) if variant else get_config()
    except (AttributeError, KeyError, TypeError, NameError, SyntaxError) as error:
        # ml-collections raises the first three for an unknown key or a value of the wrong type.
        raise UserError(f"{spec}: {' '.join(str(error).split())}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path} must define get_config, which returns a ConfigDict.")
    return config.as_configdict() if isinstance(config, FrozenConfigDict) else config


def _find(name: str) -> Path:
    if name.endswith(".py"):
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


def _unknown_key(key: str, valid: Iterable[str]) -> UserError:
    section, _, name = key.rpartition(".")
    # A right name in the wrong section is a likelier slip than a near spelling elsewhere.
    namesakes = [other for other in valid if other.split(".")[-1] == name]
    abbreviated = [
        other
        for other in valid
        if other.startswith(section)
        and name == "".join(word[0] for word in other.split(".")[-1].split("_"))
    ]
    suggestion = nearest(key, namesakes or abbreviated or valid)
    return UserError(f"config.{key} is not a config key; did you mean config.{suggestion}?")
