"""Reads and writes safetensors files, with no second copy of all their arrays."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from pg_jax.errors import UserError

_FLOATS = ("F64", "F32", "F16", "BF16")


def names(file: str) -> list[str]:
    with safetensors.safe_open(file, "numpy") as tensors:
        return list(tensors.keys())


def read(file: str, name: str) -> np.ndarray:
    """Opens the file afresh, as it is mapped while open, and mapped pages count as memory."""
    with safetensors.safe_open(file, "numpy") as tensors:
        require_floats(file, name, tensors.get_slice(name))
        return tensors.get_tensor(name)


def write(file: os.PathLike[str], arrays: dict[str, np.ndarray], **metadata: str) -> None:
    """`file` is local. It gets the usual permissions, where the library would make it private."""
    (path := Path(file)).touch()
    mode = path.stat().st_mode
    # The library writes an array's memory as it lies, even if the array is a transposed view.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        safetensors.numpy.save_file(arrays, path, metadata or None)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path}: {error}") from error
    path.chmod(mode)


def require_floats(file: str, name: str, stored: Any) -> None:
    """Narrower types, such as FP8 and int8, mean nothing without their scales."""
    if (kind := stored.get_dtype()) not in _FLOATS:
        raise UserError(
            f"{file}: {name} is quantised, to {kind}. Give the model that it was made from."
        )
