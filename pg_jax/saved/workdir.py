"""A work directory: a model, and beside it all that its run needs in order to resume."""

import hashlib
import logging
import os
import time
from collections.abc import Sequence
from typing import Any

from etils import epath

from pg_jax import storage
from pg_jax.config import Config, as_json, flatten, from_stored
from pg_jax.data.preparing.prepared import Prepared
from pg_jax.data.store import TokenStore
from pg_jax.errors import UserError, first_line
from pg_jax.saved import checkpoints, lock, shared_store
from pg_jax.text.tokenizers import KINDS, Tokenizer

FORMAT_VERSION = 2
TOKENIZER = "tokenizer.model"

log = logging.getLogger(__name__)


class Workdir:
    def __init__(self, path: str | os.PathLike[str]):
        root = storage.path(path)
        self.root = root if storage.is_remote(root) else root.resolve()  # Orbax needs it absolute.
        self.checkpoints = self.root / "checkpoints"
        self.best = self.root / "best"
        self.events = self.root / "events"
        self.data = self.root / "data"
        self._record = self.root / "run.json"

    def exists(self) -> bool:
        return self._record.exists()

    def require_ours_or_empty(self) -> None:
        checkpoints.require_usable_path(self.root)
        if self.exists():
            self.record()
        # A trainer that was killed before it wrote run.json leaves only its lock and a draft.
        elif self.root.exists() and (
            not self.root.is_dir() or storage.has_other_files(self.root, ("", lock.NAME))
        ):
            raise UserError(f"{self.root} exists and is not a work directory. Choose a new folder.")

    def record(self) -> dict[str, Any]:
        """run.json as it is stored. docs/architecture.md lists its fields."""
        if not self.exists():
            raise UserError(f"{self.root} is not a work directory: it has no run.json.")
        return storage.read_record(
            self._record, FORMAT_VERSION, ("config", "data_sha256", "data_key")
        )

    def is_prepared(self) -> bool:
        return self.exists() and self.record()["data_sha256"] is not None

    def newest_step(self) -> int:
        """That of the newest checkpoint, or 0 if training has saved none."""
        return (
            max(checkpoints.saved_steps(self.checkpoints), default=0) if self.is_prepared() else 0
        )

    def claim(self, config: Config, based_on: str) -> None:
        """Begins a run whose data is yet to be prepared."""
        judge_copy_of = self._upgraded_record()["judge_copy_of"] if self.exists() else None
        if self.best.exists():  # An earlier try left these weights, perhaps for another model.
            self.best.rename(self.root / f"earlier-best-{time.strftime('%Y%m%d-%H%M%S')}")
        record = {"format_version": FORMAT_VERSION, "config": as_json(config)}
        record |= dict.fromkeys(["data_sha256", "data_key", "tokenizer_sha256"])
        record |= {
            "judge_copy_of": judge_copy_of,
            "shipped_configs": [based_on] if based_on else [],
        }
        storage.write_json(self._record, record)

    def adopt(self, data: Prepared) -> None:
        """Notes which prepared data the run trains on, and keeps a copy of its tokenizer."""
        tokenizer, made = data.tokenizer_file.read_bytes(), data.record()
        storage.write_whole(self.root / TOKENIZER, tokenizer)
        digest = hashlib.sha256(tokenizer).hexdigest()
        self._update(data_sha256=made["data_sha256"], data_key=made["key"], tokenizer_sha256=digest)
        self._note_store(self.config().data.store)

    def config(self) -> Config:
        return from_stored(self.record()["config"])

    def note_start(self, lineage: Sequence[dict[str, Any]]) -> None:
        """Keeps the lineage of the model that it starts from, as that model may be deleted."""
        if lineage or "started_from" in self.record():
            self._update(started_from=lineage)

    def update_config(self, config: Config, step: int) -> None:
        """The config holds for the steps after `step`. The values that it replaces are kept."""
        saved, new, history = flatten(self.config()), flatten(config), self.earlier_values()
        # A run may go back to an older checkpoint, or stop before its next. Later changes then
        # never shaped its weights.
        later = [earlier for earlier in history if earlier["until"] >= step]
        before = saved | {earlier["key"]: earlier["value"] for earlier in reversed(later)}
        changed = [key for key in new if step and new[key] != before.get(key)]
        for key in changed:
            log.info(
                f"After step {step}, config.{key} is {new[key]!r}. It was {before.get(key)!r}."
            )
        values = [earlier for earlier in history if earlier["until"] < step]
        values += [{"key": key, "value": before.get(key), "until": step} for key in changed]
        if (new, values) != (saved, history):
            self._update(config=as_json(config), earlier_values=values)
            self._note_store(config.data.store)

    def earlier_values(self) -> list[dict[str, Any]]:
        """Each `key` that has changed, with the `value` that it had `until` a step, in order."""
        return self.record().get("earlier_values", [])

    def may_be_based_on(self, shipped_config: str) -> bool:
        """A run of format 1 does not say which one it began with."""
        names = self._upgraded_record()["shipped_configs"]
        return names is None or shipped_config in names

    def tokenizer(self) -> Tokenizer:
        if not self.is_prepared():
            raise UserError(f"{self.root} has no model yet. Train it first.")
        sha256 = self._upgraded_record()["tokenizer_sha256"]
        return read_tokenizer(self.root, self.config().tokenizer.kind, sha256)

    def judge(self, config: Config) -> str:
        """The config's judge, or the copy of it that a run of format 1 has in `judge/`."""
        name, copy = config.decode.judge, self.root / "judge"
        copied = name and self.exists() and name == self._upgraded_record()["judge_copy_of"]
        return str(copy) if copied and copy.exists() else name

    def prepared(self, store: str) -> Prepared | None:
        """This run's data, if it is here or in the shared store."""
        record = self.record()
        key, folders = record["data_key"], [self.data]
        if key and store:
            places = shared_store.places(store, self.root, record.get("store_found_in"))
            folders += [place / key for place in places]
        found = (data for data in map(Prepared, folders) if key and data.record().get("key") == key)
        return next(found, None)

    def stores(self) -> dict[str, TokenStore]:
        data = self.prepared(self.config().data.store)
        return data.stores() if data else {}

    def _note_store(self, store: str) -> None:
        """A relative name alone would not lead to the store from another directory."""
        relative = store and not storage.path(store).is_absolute()
        if relative and (data := self.prepared(store)) and data.folder != self.data:
            self._update(store_found_in=str(data.folder.parent))

    def _upgraded_record(self) -> dict[str, Any]:
        record = self.record()
        if record["format_version"] == 1:
            record |= {"shipped_configs": None, "tokenizer_sha256": None}
            record["judge_copy_of"] = record["config"]["decode"]["judge"]
        return record | {"format_version": FORMAT_VERSION}

    def _update(self, **fields: Any) -> None:
        storage.write_json(self._record, self._upgraded_record() | fields)


def read_tokenizer(folder: epath.Path, kind: str, sha256: str | None) -> Tokenizer:
    """Format 1 kept no digest, so there only a file that does not parse is noticed."""
    file, remedy = folder / TOKENIZER, "Put back a copy of it, such as the prepared data's."
    if not file.exists():
        raise UserError(f"The tokenizer {file} is missing. {remedy}")
    content = file.read_bytes()
    if not content or sha256 not in (None, hashlib.sha256(content).hexdigest()):
        raise UserError(f"The tokenizer {file} is damaged. {remedy}")
    try:
        return KINDS[kind](content)
    except Exception as error:  # The tokenizers library raises the bare Exception.
        if not sha256:
            raise UserError(f"The tokenizer {file} is damaged. {remedy}") from error
        raise UserError(
            f"The tokenizer {file} is as it was saved, but cannot be loaded: {first_line(error)}. "
            "Run `pip check`, or install pg-jax again."
        ) from error
