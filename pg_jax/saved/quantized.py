"""A model's weights as decoding takes them.

Merging an adapter into a large base and rounding it to int8 takes seconds. So the result is kept
beside the compiled programs, under a digest of all that it was made from.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from pg_jax import storage
from pg_jax.method import Method
from pg_jax.nn import quantization
from pg_jax.nn.quantization import Quantized
from pg_jax.parallel.compilation_cache import cache_folder
from pg_jax.saved.model import SavedModel

_FILE = "int8-1-{}.safetensors"  # Raise the number whenever merging or quantizing changes.
_MOST_FILES = 3
_SCALES = "/scales"


def quantized_weights(
    model: SavedModel, merged: Method, precision: str
) -> Iterator[tuple[str, Any]]:
    """`merged` is the method of `model.merged()`."""

    def made() -> Iterator[tuple[str, Any]]:
        for name, array in model.merged().checked_weights(merged):
            is_matrix = quantization.is_among(name, merged.quantized_weights)
            yield name, quantization.quantize_weights(array, precision) if is_matrix else array

    base, folder = model.config.model.get("base_sha256"), cache_folder()
    if precision != "int8" or not (base and folder) or storage.is_remote(folder):
        return made()
    sha256 = hashlib.sha256(base.encode())
    for name, array in sorted(model.weights(), key=lambda named: named[0]):
        sha256.update(name.encode() + array.tobytes())
    file = Path(folder, _FILE.format(sha256.hexdigest()))
    with contextlib.suppress(OSError, safetensors.SafetensorError):
        return iter(_read(file).items())
    weights = dict(made())
    with contextlib.suppress(OSError, safetensors.SafetensorError):  # As on a full disk.
        _write(file, weights)
    return iter(weights.items())


def _read(file: Path) -> dict[str, Any]:
    arrays = safetensors.numpy.load_file(file)
    file.touch()
    return {
        name: Quantized(array, arrays[name + _SCALES]) if name + _SCALES in arrays else array
        for name, array in arrays.items()
        if not name.endswith(_SCALES)
    }


def _write(file: Path, weights: dict[str, Any]) -> None:
    """It first deletes the files that have gone unused the longest, and any drafts among them."""
    older = sorted(file.parent.glob("int8-*.safetensors"), key=lambda own: -own.stat().st_mtime)
    for unused in older[_MOST_FILES - 1 :]:
        unused.unlink()
    arrays: dict[str, Any] = {}
    for name, own in weights.items():
        is_matrix = isinstance(own, Quantized)
        arrays |= {name: own.values, name + _SCALES: own.scales} if is_matrix else {name: own}
    draft = file.with_name(_FILE.format(uuid.uuid4().hex))
    try:
        safetensors.numpy.save_file(arrays, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
