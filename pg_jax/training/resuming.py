"""What may and may not change when a run goes on."""

import logging

from pg_jax.config import Config, Request, flatten, registry, replace
from pg_jax.data import readers
from pg_jax.data.preparing.prepared import FILE_KEYS
from pg_jax.errors import UserError
from pg_jax.saved.workdir import Workdir

log = logging.getLogger(__name__)


def resumed_config(request: Request, workdir: Workdir) -> Config:
    """A begun run goes on from its own config, plus the keys that the user has set.

    So its command means the same after the shipped config has changed.
    """
    if request.own_keys is None or not workdir.newest_step():
        return request.config
    saved, asked = workdir.config(), flatten(request.config)
    if saved.method != request.config.method or not workdir.may_be_based_on(request.based_on):
        return request.config  # It is another run, and `require_same_run` will say how.
    config = replace(saved, {key: asked[key] for key in request.own_keys})
    # A run fills in its precision and what its base dictates, so those always differ.
    filled_in = ("train.precision", *("model.", "tokenizer.") * bool(saved.model.get("pretrained")))
    if kept := [
        f"config.{key}={value!r}"
        for key, value in flatten(config).items()
        if value != asked[key] and not key.startswith(filled_in)
    ]:
        log.info(f"The run keeps {', '.join(kept)}. To change a value, override it.")
    return config


def has_unused_keys(config: Config, step: int) -> bool:
    rules = (key.may_change for key in registry.find(config.method).keys.values())
    return any(callable(rule) and rule(config, config, step) for rule in rules)


def require_same_run(config: Config, workdir: Workdir, step: int) -> None:
    """Refuses, all at once, the changes that the checkpoint of `step` cannot go on with."""
    saved, saved_sha256 = workdir.config(), workdir.record()["data_sha256"]
    new, old, keys = flatten(config), flatten(saved), registry.find(saved.method).keys
    # Files and an adapter's base are compared by their content, wherever they are now.
    by_content = [f"data.{key}" for key in FILE_KEYS]
    by_content += ["model.pretrained"] if saved.model.get("base_sha256") else []

    def may_change(key: str) -> bool:
        rule = keys[key].may_change
        return key in by_content or (rule(saved, config, step) if callable(rule) else rule)

    if config.method != saved.method:  # The keys that only one of them has would bury this.
        found = [f"config.method={saved.method!r}, not {config.method!r}"]
    else:
        changed = (key for key in sorted(new) if new[key] != old[key] and not may_change(key))
        found = [f"config.{key}={old[key]!r}, not {new[key]!r}" for key in changed]
    for key in FILE_KEYS:
        try:
            if readers.fingerprint(config.data[key]) != saved_sha256[key]:
                found.append(f"other text in config.data.{key} (then {saved.data[key]!r})")
        except UserError:
            if config.data[key] != saved.data[key]:
                raise
            log.warning(f"The files of config.data.{key} are gone; using the run's token store.")
    if found:
        raise UserError(
            f"{workdir.root} was trained with {'; '.join(found)}.\n"
            "To resume, give the same settings; to start afresh, give a new --workdir."
        )
