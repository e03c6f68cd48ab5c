"""A model on disk: a config, a tokenizer and weights, in a work directory or a folder of its own.

An exported folder holds:

model.json           the version, config, lineage, fitted confidence and checksums; written last
tokenizer.model      as in a work directory
weights.safetensors  each weight under its keys, joined by slashes
judge/               the judge's files, if they were asked for, or if it is a local folder
judge_base/          likewise, the entailment model under a tuned judge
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
import safetensors
from etils import epath

from pg_jax import methods, ready, storage
from pg_jax.config import Config, as_json, from_stored, replace
from pg_jax.errors import UserError, first_line
from pg_jax.method import FROZEN, Method
from pg_jax.nn import lora
from pg_jax.pretrained import hub, safetensors_files, weights
from pg_jax.saved import checkpoints, outputs, sharing, stored_arrays
from pg_jax.saved.workdir import TOKENIZER, Workdir, read_tokenizer
from pg_jax.text.tokenizers import Tokenizer

FORMAT_VERSION = 2
# A release that knows only version 1 would compute in whatever type it found in the file.
_VERSION_BY_DTYPE = {"float32": 1, "bfloat16": 2}
NEW_OUTPUT = "Choose a new --output."
RECORD, _WEIGHTS = "model.json", "weights.safetensors"
_JUDGE, _JUDGE_BASE = "judge", "judge_base"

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
    confidence: dict[str, Any] | None = None  # See `paraphrasing/confidence.py`.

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
        """The same model with its adapter, if it has one, added into its base's weights.

        A judge keeps its adapter apart.
        """
        base = self.config.model
        if not base.get("lora_rank") or self.config.method == "judge":
            return self
        config = replace(self.config, {"model.lora_rank": 0, "model.base_sha256": ""})

        def merged_weights() -> Iterator[tuple[str, np.ndarray]]:
            method = methods.build(self.config, self.tokenizer)
            own = self.checked_weights(method)
            adapter = {name.removeprefix(f"{lora.ADAPTER}/"): array for name, array in own}
            with hub.also_needed(self.judge and base_of_judge(self.judge)):
                weights.require_base(base.pretrained, base.base_sha256)
            with weights.opened(base.pretrained, base.blocks) as stored:
                for name, like in checkpoints.by_name(method.state_shapes.params[FROZEN]).items():
                    yield name, lora.merged(name, stored.read(name, like), adapter)
            yield from (item for item in adapter.items() if not item[0].endswith(lora.MATRICES))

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
                f"it has no run.json and no {RECORD}."
            )
        return _open_checkpoint(workdir, workdir.checkpoints)


def is_model(name: str) -> bool:
    """Whether `open_model` knows this name's kind. A Hugging Face name or folder is no such."""
    root = Workdir(ready.located(name)).root
    parent = Workdir(root.parent)
    return is_exported(root) or Workdir(root).exists() or (root == parent.best and parent.exists())


def base_of_judge(name: str) -> str:
    """The entailment model under a tuned judge. A plain one is its own."""
    return open_model(name).config.model.get("pretrained", name) if is_model(name) else name


def is_exported(folder: epath.Path) -> bool:
    return (folder / RECORD).exists()


def export(
    model: SavedModel, folder: epath.Path, include_judge: bool, dtype: str = "float32"
) -> None:
    """Writes the model as it is given: with an adapter, that alone."""
    if include_judge and not model.judge:
        raise UserError("This model has no judge to include. See config.decode.judge.")
    # A local folder cannot be named, so a judge is copied in, and a base is sought beside it.
    named, base = model.config.decode.judge, model.config.model.get("pretrained")
    copies_judge = include_judge or (bool(model.judge) and not sharing.can_be_named(named))
    with outputs.drafted(folder, remedy=NEW_OUTPUT) as draft:
        if copies_judge:
            _copy_judge(model.judge, draft, with_base=include_judge)
        _write(model, draft, dtype, copies_judge)
    if _has_local_base(model.config):
        log.info(
            f"The adapter needs its base, {base}. Keep that folder, or a link to it, beside the "
            f"export, as {folder.parent / sharing.last_name(base)}."
        )
    if model.judge and not copies_judge:
        log.info(
            f"The model names its judge, {named}. "
            "For use offline or on another machine, --include-judge copies it in."
        )


def _write(model: SavedModel, folder: epath.Path, dtype: str, has_judge: bool = False) -> None:
    config = sharing.without_paths(model.config)
    if _has_local_base(model.config):
        beside = sharing.BESIDE + sharing.last_name(model.config.model.pretrained)
        config = replace(config, {"model.pretrained": beside})
    own = model.checked_weights(methods.build(model.config, model.tokenizer))
    arrays = {name: array.astype(dtype, copy=False) for name, array in own}
    (folder / TOKENIZER).write_bytes(model.tokenizer.model)
    safetensors_files.write(folder / _WEIGHTS, arrays)
    record = {
        "format_version": _VERSION_BY_DTYPE[dtype],
        "config": as_json(config),
        "lineage": model.lineage,
        "confidence": model.confidence,
        "judge_copy_of": config.decode.judge if has_judge else None,
        "tokenizer_sha256": hashlib.sha256(model.tokenizer.model).hexdigest(),
        "checksums": {name: int(stored_arrays.checksum(x)) for name, x in arrays.items()},
    }
    storage.write_json(folder / RECORD, record)


def _has_local_base(config: Config) -> bool:
    return bool(config.model.get("lora_rank")) and not sharing.can_be_named(config.model.pretrained)


def _copy_judge(name: str, export: epath.Path, with_base: bool) -> None:
    if not is_model(name):
        _copy_encoder(name, export / _JUDGE)
        return
    judge = open_model(name)
    if with_base or _has_local_base(judge.config):
        _copy_encoder(judge.config.model.pretrained, export / _JUDGE_BASE)
        config = replace(judge.config, {"model.pretrained": str(export / _JUDGE_BASE)})
        judge = dataclasses.replace(judge, config=config)
    (export / _JUDGE).mkdir()
    _write(judge, export / _JUDGE, "float32")


def _copy_encoder(name: str, folder: epath.Path) -> None:
    folder.mkdir()
    for file in hub.ENCODER_FILES:
        with storage.local_copy(hub.find(name, file)) as local:
            shutil.copyfile(local, folder / file)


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
    record = storage.read_record(folder / RECORD, FORMAT_VERSION, fields)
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
        confidence=record.get("confidence"),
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
