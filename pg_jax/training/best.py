"""Keeps the weights that have scored best on the validation data."""

import contextlib
import logging
import math

from etils import epath

from pg_jax.method import State
from pg_jax.parallel import hosts
from pg_jax.saved import checkpoints

log = logging.getLogger(__name__)


def keep_if_best(folder: epath.Path, metric: str, value: float, step: int, state: State) -> None:
    """Every host calls it. The old weights go only once the new are whole."""

    def serial_if_better() -> int | None:
        old = checkpoints.newest_note(folder)
        sign = -1 if metric == "loss" else 1
        beaten = old.get("metric") != metric or sign * value > sign * old["value"]
        # Not the step: a resumed run may do better at an earlier one.
        serial = max(checkpoints.saved_steps(folder), default=0) + 1
        return serial if beaten and math.isfinite(value) else None

    if serial := hosts.on_first_host(serial_if_better):
        with contextlib.closing(checkpoints.Checkpoints(folder, keep=1)) as kept:
            note = {"metric": metric, "value": value, "step": step}
            kept.save(serial, state._replace(optimizer=None), note)
        log.info(f"Kept step {step} as the best, with a validation {metric} of {value:.3f}.")
