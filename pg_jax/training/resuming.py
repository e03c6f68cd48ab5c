"""What may and may not change when a run goes on."""

import fnmatch
import logging
from collections.abc import Mapping

from pg_jax.config import Config, flatten
from pg_jax.data import readers
from pg_jax.data.preparing.prepared import FILE_KEYS
from pg_jax.errors import UserError

# Keys that shape neither the state nor the token store. Files are compared by content.
_MAY_CHANGE = (
    *(f"data.{key}" for key in FILE_KEYS),
    "data.store",
    "train.steps",
    "train.*_every",
    "train.keep_*",
    "train.eval_sentences",
    "train.accumulate",
    "train.row_multiple",  # More devices may need it, though it changes the batches.
    "train.sharding",
    "train.remat",
    "train.precision",
    "train.peak_tflops",
    "train.profile_step",
    "train.fused_attention",
    "loss.alpha",
    "loss.beta",
    "*.learning_rate",
    "*.warmup_steps",
    "*.clip_norm",
    "decode.*",
)

log = logging.getLogger(__name__)


def differences(config: Config, saved: Config, saved_sha256: Mapping[str, str]) -> list[str]:
    """The changes that a checkpoint cannot go on with."""
    new, old = flatten(config), flatten(saved)
    found = [
        f"config.{key}={old.get(key)!r}, not {new.get(key)!r}"
        for key in sorted(new.keys() | old.keys())
        if new.get(key) != old.get(key) and not any(fnmatch.fnmatch(key, p) for p in _MAY_CHANGE)
    ]
    for key in FILE_KEYS:
        try:
            if readers.fingerprint(config.data[key]) != saved_sha256[key]:
                found.append(f"other text in config.data.{key} (then {saved.data[key]!r})")
        except UserError:
            if config.data[key] != saved.data[key]:
                raise
            log.warning(f"The files of config.data.{key} are gone; using the run's token store.")
    return found
