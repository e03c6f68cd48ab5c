"""What may and may not change when a run goes on."""

import fnmatch
import logging

from pg_jax import methods
from pg_jax.config import Config, flatten
from pg_jax.data import readers
from pg_jax.data.preparing.prepared import FILE_KEYS
from pg_jax.errors import UserError
from pg_jax.saved.workdir import Workdir

# Keys that shape neither the state nor the token store. Files are compared by content.
_MAY_CHANGE = (
    *(f"data.{key}" for key in FILE_KEYS),
    "data.store",
    "train.steps",
    "train.*_every",
    "train.keep_*",
    "train.*_sentences",
    "train.accumulate",
    "train.row_multiple",  # More devices may need it, though it changes the batches.
    "train.batch_size",  # The same.
    "train.sharding",
    "train.weight_axis",
    "train.remat",
    "train.precision",
    "train.peak_tflops",
    "train.profile_step",
    "train.fused_attention",
    "loss.alpha",
    "loss.beta",
    "*.learning_rate",
    "*optimizer.warmup_steps",
    "*.clip_norm",
    "decode.*",
)

log = logging.getLogger(__name__)


def require_same_run(config: Config, workdir: Workdir, step: int) -> None:
    """Refuses, all at once, the changes that the checkpoint of `step` cannot go on with."""
    saved, saved_sha256 = workdir.config(), workdir.record()["data_sha256"]
    new, old = flatten(config), flatten(saved)
    later = methods.later_keys(saved, config, step) if config.method == saved.method else ()
    if saved.model.get("base_sha256"):  # The digest tells the base, wherever it is now.
        later += ("model.pretrained",)
    found = [
        f"config.{key}={old.get(key)!r}, not {new.get(key)!r}"
        for key in sorted(new.keys() | old.keys())
        if new.get(key) != old.get(key)
        and not any(fnmatch.fnmatch(key, pattern) for pattern in (*_MAY_CHANGE, *later))
    ]
    if config.method != saved.method:  # The keys that only one of them has would bury this.
        found = [f"config.method={saved.method!r}, not {config.method!r}"]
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
