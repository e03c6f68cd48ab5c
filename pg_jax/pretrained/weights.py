"""Reads any part of a pretrained model's weights from its safetensors files, under our names."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import safetensors
from flax.traverse_util import flatten_dict, unflatten_dict

from pg_jax import storage
from pg_jax.errors import UserError
from pg_jax.nn import lora
from pg_jax.pretrained import hub, safetensors_files
from pg_jax.pretrained.families import FAMILIES, stored_as

# A pretrained model has no such weights. At zero they leave its logits as they were.
_START_AT_ZERO = ("language_output", "target_embedding")
# Nor has it these, which keep their first values.
_NOT_STORED = ("language_embedding", lora.DOWN, lora.UP)
_PREFIX = re.compile(r"^((transformer|model|language_model)\.)+")


class Weights:
    def __init__(self, model: str, blocks: str, files: list[str]):
        self._model, self._blocks = model, blocks
        self._places: dict[str, tuple[str, str]] = {}
        for file in files:
            with _opened(file) as tensors:
                self._places |= {_PREFIX.sub("", name): (file, name) for name in tensors.keys()}  # noqa: SIM118

    def read(self, name: str, like: Any, index: tuple[slice, ...] | None = None) -> np.ndarray:
        """The weight of that name in the shape and type of `like`, or only `weight[index]`."""
        index = index or (slice(None),) * like.ndim
        ranges = [range(size)[part] for size, part in zip(like.shape, index, strict=True)]
        if name in _START_AT_ZERO:
            return np.zeros(list(map(len, ranges)), like.dtype)
        stored, shape = stored_as(FAMILIES[self._blocks], name), list(like.shape)
        if stored.third is not None:
            before = stored.third * shape[0]
            ranges[0] = range(ranges[0].start + before, ranges[0].stop + before)
            shape[0] *= 3
        order = -1 if stored.transposed else 1
        if stored.name not in self._places:
            raise UserError(f"{self._model} lacks {stored.name}, which its config.json needs.")
        file, key = self._places[stored.name]
        with _opened(file) as tensors:
            whole = tensors.get_slice(key)
            safetensors_files.require_floats(file, key, whole)
            if whole.get_shape() != shape[::order]:
                raise UserError(
                    f"{file}: {key} has the shape {tuple(whole.get_shape())}, but our "
                    f"{self._blocks} blocks with its config.json need {tuple(shape[::order])}."
                )
            part = whole[tuple(slice(r.start, r.stop) for r in ranges[::order])]
        part = np.ascontiguousarray(part.T if stored.transposed else part, like.dtype)
        return part + stored.offset if stored.offset else part


def load(model: str, blocks: str, shapes: Any, shardings: Any = None) -> Any:
    """Those of `shapes` that the model has. Each device gets its part, and no more is read."""
    placed, arrays = flatten_dict(shardings or {}, sep="/"), {}
    wanted = {k: v for k, v in flatten_dict(shapes, sep="/").items() if not k.endswith(_NOT_STORED)}
    if not wanted:
        return {}
    with opened(model, blocks) as stored:
        for name, like in wanted.items():
            read = functools.partial(stored.read, name, like)
            arrays[name] = (
                jax.make_array_from_callback(like.shape, placed[name], read) if placed else read()
            )
    return unflatten_dict(arrays, sep="/")


@contextlib.contextmanager
def opened(model: str, blocks: str) -> Iterator[Weights]:
    with contextlib.ExitStack() as copies:
        files = [copies.enter_context(storage.local_copy(f)) for f in hub.weight_files(model)]
        yield Weights(model, blocks, files)


def digest(model: str) -> str:
    """SHA-256 of its weight files, end to end."""
    sha256 = hashlib.sha256()
    for file in hub.weight_files(model):
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: sha256)
    return sha256.hexdigest()


def require_base(model: str, expected: str) -> str:
    """Returns the digest of an adapter's base, which must be `expected` if there is one."""
    found = digest(model)
    if expected not in ("", found):
        raise UserError(
            f"{model} is not the base that this adapter was trained on: its weights have the "
            f"SHA-256 {found[:12]}..., not {expected[:12]}.... "
            "Set config.model.pretrained to a copy of that base."
        )
    return found


@contextlib.contextmanager
def _opened(file: str) -> Iterator[Any]:
    """Opens the file afresh, as it is mapped while open, and mapped pages count as memory."""
    try:
        with safetensors.safe_open(file, "numpy") as tensors:
            yield tensors
    except safetensors.SafetensorError as error:
        raise UserError(f"{file} cannot be read: {error}.") from error
