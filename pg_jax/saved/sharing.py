"""What an export says of where its model came from. It is shared, so it holds no local path."""

import os
import re
from typing import Any

from pg_jax import storage
from pg_jax.config import Config, flatten, replace, split_list

BESIDE = "../"  # Before the name of a folder that stands beside the export.
_MODEL_KEYS = ("model.pretrained", "decode.judge")
_PATH_KEYS = (
    *_MODEL_KEYS,
    "data.train",
    "data.validation",
    "data.monolingual",
    "data.store",
    "model.vectors",
    "train.init_from",
)
_BUILT_IN = ("tfds:", "sample:", "toy:", "ready:")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_WHOLE_PATH = re.compile(r"(/|~/|\w+://).")


def without_paths(config: Config) -> Config:
    """Files and folders keep only their last names. So does a whole path under any other key."""
    changes = {}
    for key, value in flatten(config).items():
        if key in _MODEL_KEYS:
            changes[key] = f"./{last_name(value)}" if value and not can_be_named(value) else value
        elif key in _PATH_KEYS or (isinstance(value, str) and _WHOLE_PATH.match(value)):
            changes[key] = ",".join(map(last_name, split_list(value)))
    return replace(config, changes)


def training_of(config: Config, credit: str = "") -> dict[str, Any]:
    """One run's entry in a model's lineage."""
    data = without_paths(config).data
    return {"data": split_list(f"{data.train},{data.monolingual}"), "credit": credit}


def can_be_named(model: str) -> bool:
    """Whether the name means the same on any machine: a ready model's, or one on the hub."""
    is_on_the_hub = bool(_HUB_NAME.fullmatch(model)) and not storage.path(model).is_dir()
    return is_on_the_hub or model.startswith(_BUILT_IN)


def last_name(path: str) -> str:
    return path if path.startswith(_BUILT_IN) else os.path.basename(path.rstrip("/"))
