"""What `pg-jax inspect` says of a run or an exported model. It changes nothing in either."""

import contextlib
import hashlib
import math
from pathlib import Path
from typing import Any

from etils import epath

from pg_jax import methods, ready, storage
from pg_jax.config import as_json
from pg_jax.data.preparing.prepared import Prepared
from pg_jax.method import State
from pg_jax.saved import checkpoints, model, stored_arrays
from pg_jax.saved.workdir import Workdir

_KNOWN_DIGEST = "state_sha256.json"


def describe(path: str) -> dict[str, Any]:
    workdir = Workdir(ready.located(path))
    if model.is_exported(workdir.root):
        return _describe_exported(model.open_model(path))
    if not workdir.exists():  # It may be `DIR/best`.
        workdir = model.open_model(path).workdir or workdir
    record, tokenizer, stores = workdir.record(), workdir.tokenizer(), workdir.stores()
    method = methods.build(workdir.config(), tokenizer)
    data = workdir.prepared(workdir.config().data.store)
    if steps := checkpoints.saved_steps(workdir.checkpoints):
        with checkpoints.newest(workdir.checkpoints) as checkpoint:
            parameters = sum(map(math.prod, stored_arrays.shapes(checkpoint, "params").values()))
            digest = _known_digest(workdir, checkpoint) or stored_arrays.digest(checkpoint)
    else:
        parameters, digest = method.count_parameters(), None
    return {
        "format_version": record["format_version"],
        "method": record["config"]["method"],
        "supervision": supervision(data) if data else None,
        "languages": list(tokenizer.languages),
        "vocabulary": tokenizer.vocab_size,
        "parameters": parameters,
        "examples": {name: len(store) for name, store in sorted(stores.items()) if store},
        "stages": {stage.name: stage.steps for stage in method.stages},
        "step": max(steps, default=0),
        "checkpoints": steps,
        "best": checkpoints.newest_note(workdir.best) or None,
        "state_sha256": digest,
        "config": record["config"],
    }


def supervision(data: Prepared) -> str:
    if all(group.source_lang != group.target_lang for group in data.stores()["train"].groups):
        return "zero-shot"
    return "translation-only" if data.record().get("mined_only") else "supervised"


def remember_digest(workdir: Workdir, state: State) -> None:
    """For a run that has saved its last state, as reading that back takes longer than hashing it.

    The digest is trusted only while the checkpoint's files keep their sizes and times.
    """
    if not storage.is_remote(workdir.root):
        files = _sizes_and_times(workdir.checkpoints / str(int(state.step)))
        storage.write_json(workdir.root / _KNOWN_DIGEST, {files: checkpoints.digest(state)})


def _known_digest(workdir: Workdir, checkpoint: epath.Path) -> str | None:
    if storage.is_remote(workdir.root):
        return None
    with contextlib.suppress(OSError, ValueError, AttributeError):
        known = storage.read_json(workdir.root / _KNOWN_DIGEST)
        return known.get(_sizes_and_times(checkpoint))
    return None


def _sizes_and_times(folder: epath.Path) -> str:
    files = sorted(file for file in Path(folder).rglob("*") if file.is_file())
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _describe_exported(exported: model.SavedModel) -> dict[str, Any]:
    return {
        "format_version": storage.read_json(exported.folder / model.RECORD)["format_version"],
        "method": exported.config.method,
        "languages": list(exported.tokenizer.languages),
        "vocabulary": exported.tokenizer.vocab_size,
        "parameters": sum(array.size for _, array in exported.weights()),
        "judge": exported.judge or None,
        "config": as_json(exported.config),
    }
