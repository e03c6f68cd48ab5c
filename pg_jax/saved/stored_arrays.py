"""Reads a checkpoint one array at a time, with no model to say what it should hold."""

import asyncio
import collections
import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from pg_jax import storage
from pg_jax.errors import StorageError, UserError, first_line

# TensorStore begins its message with a status, and these say nothing about the files.
_PASSING = re.compile(
    r"\b(UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|UNAUTHENTICATED|PERMISSION_DENIED|RESOURCE_EXHAUSTED):"
)
# Orbax stores a named tuple as a dictionary, but the digest has always spelled the two apart.
_TUPLE_FIELDS = {"count", "mu", "nu", "ns_coeffs", "inner_state", "inner_states"}  # Of optax.
_NUMPY = ocp.type_handlers.NumpyHandler()


class DamagedError(UserError):
    pass


class _WithoutShardings(ocp.type_handlers.ArrayHandler):
    """Orbax would also fetch each array's sharding, one after another."""

    async def metadata(self, infos: Any) -> Any:
        return await _NUMPY.metadata(infos)


def shapes(checkpoint: epath.Path, item: str) -> dict[str, tuple[int, ...]]:
    """The shape of each array of `params` or `rest`, under its keys joined by slashes."""
    with failures_explained(checkpoint):
        return {name: entry.shape for name, entry in by_name(_index(checkpoint, item)).items()}


def read(checkpoint: epath.Path, item: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array of `params` or `rest`, checked, after its keys joined by slashes."""
    with failures_explained(checkpoint):
        for name, load in by_name(_loaders(checkpoint, item)).items():
            yield name, load()


def digest(checkpoint: epath.Path) -> str:
    """The `checkpoints.digest` of the state that it holds."""
    with failures_explained(checkpoint):
        fields = {"params": _loaders(checkpoint, "params"), **_loaders(checkpoint, "rest")}
        return digest_of(fields, lambda load: load())


def digest_of(fields: dict[str, Any], to_array: Callable[[Any], np.ndarray]) -> str:
    """SHA-256 of every array's place, type, shape and bytes, for the fields of a state.

    It goes by the keys alone, as a checkpoint has neither a named tuple's type nor its order.
    """
    sha256 = hashlib.sha256()
    for field in ("step", "params", "optimizer"):
        leaves = {tuple(map(_key, path)): x for path, x in jax.tree.leaves_with_path(fields[field])}
        for keys in sorted(leaves):
            array = to_array(leaves[keys])
            place = "".join(f".{key}" if key in _TUPLE_FIELDS else f"[{key!r}]" for key in keys)
            sha256.update(f".{field}{place} {array.dtype} {array.shape}".encode())
            sha256.update(array.ravel().view(np.uint8).data)
    return sha256.hexdigest()


def by_name(tree: Any) -> dict[str, Any]:
    """A tree's leaves in order, each under its keys joined by slashes."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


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


def _index(checkpoint: epath.Path, item: str) -> Any:
    """The saved tree, as dictionaries and lists, with each array's metadata in its place."""
    list((checkpoint / item).iterdir())  # Orbax would take a failure to look for a missing file.
    handlers = ocp.type_handlers.create_type_handler_registry(
        (jax.Array, _WithoutShardings()), (np.ndarray, _NUMPY)
    )
    handler = ocp.PyTreeCheckpointHandler(type_handler_registry=handlers)
    return handler.metadata(checkpoint / item).tree


def _loaders(checkpoint: epath.Path, item: str) -> Any:
    """The saved tree, with a function in each array's place that reads and checks it, once.

    Orbax's partial restore would read the whole index again for every array.
    """
    # The checksums are in the order of the named tuples' fields, which the index has lost.
    unmatched = collections.Counter(checksums(checkpoint, item))
    index, context = _index(checkpoint, item), ocp.serialization.ts_utils.get_ts_context()
    if len(jax.tree.leaves(index)) != unmatched.total():
        raise ValueError("its arrays do not match their checksums")

    def load(entry: ocp.metadata.ArrayMetadata) -> np.ndarray:
        where = ocp.type_handlers.ParamInfo(
            name=entry.name,
            parent_dir=entry.directory,
            is_ocdbt_checkpoint=True,
            ts_context=context,
        )
        with ThreadPoolExecutor(1) as thread:  # In a notebook, this one already has an event loop.
            (array,) = thread.submit(asyncio.run, _NUMPY.deserialize([where])).result()
        if not unmatched[found := int(checksum(array))]:
            raise ValueError("its arrays do not match their checksums")
        unmatched[found] -= 1
        return array

    return jax.tree.map(lambda entry: functools.partial(load, entry), index)


def _key(part: Any) -> int | str:
    is_index = isinstance(part, jax.tree_util.SequenceKey)
    return part.idx if is_index else jax.tree_util.keystr((part,), simple=True)


def _may_pass(error: BaseException) -> bool:
    if error.__cause__:
        return _may_pass(error.__cause__)
    if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
        return False
    of_the_machine = storage.is_failure(error) or isinstance(error, MemoryError)
    return of_the_machine or bool(_PASSING.search(str(error)))
