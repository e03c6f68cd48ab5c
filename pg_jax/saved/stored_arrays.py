"""Reads a checkpoint one array at a time, with no model to say what it should hold.

Orbax restores a whole tree of known shapes at once, so these functions ask TensorStore, which holds
its arrays.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import tensorstore
from etils import epath

from pg_jax import storage
from pg_jax.errors import StorageError, UserError, first_line

# TensorStore begins its message with a status, and these say nothing about the files.
_PASSING = re.compile(
    r"\b(UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|UNAUTHENTICATED|PERMISSION_DENIED|RESOURCE_EXHAUSTED):"
)
# Orbax stores a named tuple as a dictionary, but the digest has always spelled the two apart.
_TUPLE_FIELDS = {"count", "mu", "nu", "ns_coeffs", "inner_state", "inner_states"}  # Of optax.
_SEQUENCE_INDEX = 1  # One of Orbax's kinds of key.


class DamagedError(UserError):
    pass


class _Entry(NamedTuple):
    keys: tuple[str, ...]
    spelling: str  # Of its place in the state, as `jax.tree_util.keystr` gives it.
    checksum: int
    store: Any


def shapes(checkpoint: epath.Path, item: str) -> dict[str, tuple[int, ...]]:
    """The shape of each array of `params` or `rest`, under its keys joined by slashes."""
    with failures_explained(checkpoint):
        return {"/".join(e.keys): e.store.result().shape for e in _entries(checkpoint, item)}


def read(checkpoint: epath.Path, item: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array of `params` or `rest`, checked, after its keys joined by slashes."""
    with failures_explained(checkpoint):
        yield from (("/".join(entry.keys), _checked(entry)) for entry in _entries(checkpoint, item))


def digest(checkpoint: epath.Path) -> str:
    """The `checkpoints.digest` of the state that it holds."""
    sha256 = hashlib.sha256()
    with failures_explained(checkpoint):
        *optimizer, step = _entries(checkpoint, "rest")
        for entry in [step, *_entries(checkpoint, "params"), *optimizer]:
            add_to_digest(sha256, entry.spelling, _checked(entry))
    return sha256.hexdigest()


def add_to_digest(sha256: Any, spelling: str, array: np.ndarray) -> None:
    sha256.update(f"{spelling} {array.dtype} {array.shape}".encode())
    sha256.update(array.ravel().view(np.uint8))


def checksum(array: Any) -> Any:
    """A NumPy or JAX array's bits, summed modulo 2**32: exact, and so the same on any mesh.

    Neither Orbax's format nor safetensors has a check of its own for the arrays' bytes.
    """
    return array.view(f"uint{8 * array.dtype.itemsize}").sum(dtype=np.uint32)


def checksums(checkpoint: epath.Path, item: str) -> list[int]:
    return storage.read_json(checkpoint / "checksums/metadata")[item]


@contextlib.contextmanager
def failures_explained(checkpoint: epath.Path) -> Iterator[None]:
    """Tells a damaged checkpoint from a failure of the storage, which may pass."""
    try:
        yield
    except jax.errors.JaxRuntimeError:  # Such as too little memory, which is no fault of the files.
        raise
    except Exception as error:  # Orbax raises many kinds, the bare Exception among them.
        if _may_pass(error):
            raise StorageError(
                f"The checkpoint {checkpoint} cannot be read just now: {reason(error)}.\n"
                "Nothing was changed. Run the same command again."
            ) from error
        message = f"The checkpoint {checkpoint} cannot be read: {reason(error)}."
        raise DamagedError(message) from error


def reason(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    # TensorStore gives the system's reason last, after many paths.
    if found := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(found[1]))
    return first_line(error).rstrip(".")


def _entries(checkpoint: epath.Path, item: str) -> list[_Entry]:
    """In the order of the tree's leaves, which is also that of the checksums."""
    folder = checkpoint / item
    index = storage.read_json(folder / "_METADATA")
    base = {"driver": "file", "path": f"{folder}/"}
    spec = {"driver": "ocdbt", "base": f"{folder}/" if storage.is_remote(folder) else base}
    cache = tensorstore.Context({"cache_pool": {"total_bytes_limit": 2**24}})
    database = tensorstore.KvStore.open(spec, context=cache).result()
    leaves = [
        leaf["key_metadata"]
        for leaf in index["tree_metadata"].values()
        if not leaf["value_metadata"]["skip_deserialize"]
    ]
    entries = []
    for path, expected in zip(leaves, checksums(checkpoint, item), strict=True):
        keys = tuple(part["key"] for part in path)
        field, below = ("params", path) if item == "params" else (keys[0], path[1:])
        spelling = f".{field}{''.join(map(_spelled, below))}"
        store = tensorstore.open({"driver": "zarr"}, kvstore=database / f"{'.'.join(keys)}/")
        entries.append(_Entry(keys, spelling, expected, store))
    return entries


def _spelled(part: dict[str, Any]) -> str:
    if part["key_type"] == _SEQUENCE_INDEX:
        return f"[{part['key']}]"
    return f".{part['key']}" if part["key"] in _TUPLE_FIELDS else f"[{part['key']!r}]"


def _checked(entry: _Entry) -> np.ndarray:
    array = entry.store.result().read().result()
    if checksum(array) != entry.checksum:
        raise ValueError("its arrays do not match their checksums")
    return array


def _may_pass(error: BaseException) -> bool:
    if error.__cause__:
        return _may_pass(error.__cause__)
    if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
        return False
    of_the_machine = storage.is_failure(error) or isinstance(error, MemoryError)
    return of_the_machine or bool(_PASSING.search(str(error)))
