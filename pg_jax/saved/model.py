"""A model on disk: a config, a tokenizer and weights, in a work directory or a folder of its own.

An exported folder holds:

model.json           the format version, the config, the lineage and the checksums; written last
tokenizer.model      as in a work directory
weights.safetensors  each weight under its keys, joined by slashes
judge/               the judge's files, if they were asked for, or if it is a local folder
"""

import dataclasses
import functools
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from pg_jax import methods, ready, storage
from pg_jax.config import Config, as_json, from_stored, replace
from pg_jax.errors import UserError, first_line
from pg_jax.method import Method
from pg_jax.nn import lora
from pg_jax.pretrained import hub, safetensors_files, weights
from pg_jax.saved import checkpoints, outputs, sharing, stored_arrays
from pg_jax.saved.workdir import TOKENIZER, Workdir, read_tokenizer
from pg_jax.text.tokenizers import Tokenizer

FORMAT_VERSION = 2
# A release that knows only version 1 would compute in whatever type it found in the file.
_VERSION_BY_DTYPE = {"float32": 1, "bfloat16": 2}
NEW_OUTPUT = "Choose a new --output."
_RECORD, _WEIGHTS, _JUDGE = "model.json", "weights.safetensors", "judge"

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SavedModel:
    folder: epath.Path
    config: Config
    tokenizer: Tokenizer
    # Each weight after its name, one at a time, so that a caller need never hold two copies.
    weights: Callable[[], Iterator[tuple[str, np.ndarray]]]
    judge: str  # A hub name or a folder: its own copy, if it has one. Empty if it has no judge.
    identity: str  # It changes whenever the model's outputs may.
    workdir: Workdir | None = None
    # The data of each run that led to these weights, newest first: see `sharing.training_of`.
    lineage: Sequence[dict[str, Any]] = ()

    def checked_weights(self, method: Method) -> Iterator[tuple[str, np.ndarray]]:
        """The weights, which must be those of its config's method.

        A run may have changed the sizes of a network that only a later stage trains. Those weights
        are still random, so they are left out.
        """
        wanted = checkpoints.by_name(method.state_shapes.without_frozen().params)
        may_differ, found = tuple(f"{name}/" for name in method.later_networks), set()
        for name, array in self.weights():
            if name in wanted and wanted[name].shape == array.shape:
                found.add(name)
                yield name, array
            elif not name.startswith(may_differ):
                raise UserError(f"{self.folder}: its weight {name} does not fit its config.")
        for name in wanted.keys() - found:
            if not name.startswith(may_differ):
                raise UserError(f"{self.folder} lacks the weight {name}, which its config has.")

    def merged(self) -> "SavedModel":
        """The same model with its adapter, if it has one, added into its base's weights."""
        base = self.config.model
        if not base.get("lora_rank"):
            return self
        config = replace(self.config, {"model.lora_rank": 0, "model.base_sha256": ""})

        def merged_weights() -> Iterator[tuple[str, np.ndarray]]:
            own = self.checked_weights(methods.build(self.config, self.tokenizer))
            adapter = {name.removeprefix(f"{lora.ADAPTER}/"): array for name, array in own}
            shapes = methods.build(config, self.tokenizer).state_shapes.params
            with hub.also_needed(self.judge):
                weights.require_base(base.pretrained, base.base_sha256)
            with weights.opened(base.pretrained, base.blocks) as stored:
                for name, like in checkpoints.by_name(shapes).items():
                    yield (
                        name,
                        adapter[name]
                        if name in adapter
                        else lora.merged(name, stored.read(name, like), adapter),
                    )

        return dataclasses.replace(self, config=config, weights=merged_weights)


def open_model(path: str | os.PathLike[str]) -> SavedModel:
    """Opens `ready:NAME`, an export, a work directory or `DIR/best`, and changes nothing there."""
    workdir = Workdir(ready.located(path))
    with storage.failures_reported(workdir.root):
        if is_exported(workdir.root):
            return _open_exported(workdir.root)
        parent = Workdir(workdir.root.parent)
        if workdir.root == parent.best and not workdir.exists() and parent.is_prepared():
            if not parent.best.exists():
                raise UserError(
                    f"{parent.root} has kept no best weights. See config.train.keep_best."
                )
            return _open_checkpoint(parent, parent.best)
        if not workdir.exists():
            raise UserError(
                f"{workdir.root} is not a work directory or an exported model: "
                f"it has no run.json and no {_RECORD}."
            )
        return _open_checkpoint(workdir, workdir.checkpoints)


def is_exported(folder: epath.Path) -> bool:
    return (folder / _RECORD).exists()


def export_version(folder: epath.Path) -> int:
    return storage.read_record(folder / _RECORD, FORMAT_VERSION, ())["format_version"]


def export(
    model: SavedModel, folder: epath.Path, include_judge: bool, dtype: str = "float32"
) -> None:
    """Writes the model as it is given: with an adapter, that alone."""
    if include_judge and not model.judge:
        raise UserError("This model has no judge to include. See config.decode.judge.")
    config, base = sharing.without_paths(model.config), model.config.model.get("pretrained")
    # A local folder cannot be named, so a judge is copied in, and a base is sought beside it.
    include_judge |= bool(model.judge) and not sharing.is_on_the_hub(model.config.decode.judge)
    if base_is_local := config.model.get("lora_rank") and not sharing.is_on_the_hub(base):
        config = replace(config, {"model.pretrained": sharing.BESIDE + sharing.last_name(base)})
    with outputs.drafted(folder, remedy=NEW_OUTPUT) as draft:
        for name in hub.ENCODER_FILES if include_judge else ():
            (draft / _JUDGE).mkdir(exist_ok=True)
            with storage.local_copy(hub.find(model.judge, name)) as file:
                shutil.copyfile(file, draft / _JUDGE / name)
        own = model.checked_weights(methods.build(model.config, model.tokenizer))
        arrays = {name: array.astype(dtype, copy=False) for name, array in own}
        (draft / TOKENIZER).write_bytes(model.tokenizer.model)
        (draft / _WEIGHTS).write_bytes(safetensors.numpy.save(arrays))
        record = {
            "format_version": _VERSION_BY_DTYPE[dtype],
            "config": as_json(config),
            "lineage": model.lineage,
            "judge_copy_of": config.decode.judge if include_judge else None,
            "tokenizer_sha256": hashlib.sha256(model.tokenizer.model).hexdigest(),
            "checksums": {name: int(stored_arrays.checksum(x)) for name, x in arrays.items()},
        }
        storage.write_json(draft / _RECORD, record)
    if base_is_local:
        log.info(
            f"The adapter needs its base, {base}. Keep that folder, or a link to it, beside the "
            f"export, as {folder.parent / sharing.last_name(base)}."
        )
    if model.judge and not include_judge:
        log.info(
            f"The model names its judge, {model.config.decode.judge}. "
            "For use offline or on another machine, --include-judge copies it in."
        )


def _open_checkpoint(workdir: Workdir, folder: epath.Path) -> SavedModel:
    tokenizer, step = workdir.tokenizer(), checkpoints.newest_step(folder)
    # Bulk jobs have stored this text, so it must not change.
    digest = hashlib.sha256(repr(workdir.record()).encode()).hexdigest()[:12]
    identity = f"{digest} at {'best' if folder == workdir.best else 'step'} {step}"

    def weights() -> Iterator[tuple[str, np.ndarray]]:
        with checkpoints.newest(folder) as checkpoint:
            yield from stored_arrays.read(checkpoint, "params")

    config = workdir.config()
    judge, lineage = workdir.judge(config), _lineage(config, workdir.record().get("started_from"))
    return SavedModel(folder.parent, config, tokenizer, weights, judge, identity, workdir, lineage)


def _lineage(config: Config, earlier: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    """Earlier releases kept only the name of the model that a run started from."""
    if earlier is None and (start := config.train.init_from):
        unknown = [{"data": [f"those of {sharing.last_name(start)}"], "credit": ""}]
        earlier = list(open_model(start).lineage) if start.startswith("ready:") else unknown
    return [sharing.training_of(config), *(earlier or [])]


def _open_exported(folder: epath.Path) -> SavedModel:
    fields = "config", "judge_copy_of", "tokenizer_sha256", "checksums"
    record = storage.read_record(folder / _RECORD, FORMAT_VERSION, fields)
    config = from_stored(record["config"])
    methods.validate(config)  # People edit its `decode` keys.
    judge, base = config.decode.judge, config.model.get("pretrained", "")
    if config.model.get("lora_rank") and base.startswith(sharing.BESIDE):
        beside = folder.parent / base.removeprefix(sharing.BESIDE)
        config = replace(config, {"model.pretrained": str(beside)})
    lineage = record.get("lineage") or _lineage(config, None)
    if credit := ready.credit(folder):
        lineage = [sharing.training_of(config, credit), *lineage[1:]]
    return SavedModel(
        folder,
        config,
        read_tokenizer(folder, config.tokenizer.kind, record["tokenizer_sha256"]),
        functools.partial(_exported_weights, folder / _WEIGHTS, record["checksums"]),
        str(folder / _JUDGE) if judge == record["judge_copy_of"] else judge,
        hashlib.sha256(json.dumps(record).encode()).hexdigest()[:12],
        lineage=lineage,
    )


def _exported_weights(file: epath.Path, checksums: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    try:
        with storage.local_copy(file) as local:
            for name, expected in checksums.items():
                array = safetensors_files.read(local, name)
                if stored_arrays.checksum(array) != expected:
                    raise ValueError(f"{name} does not match its checksum")
                yield name, array.astype(np.float32, copy=False)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        message = f"{file} cannot be read: {first_line(error)}. Copy or export the model again."
        raise UserError(message) from error
