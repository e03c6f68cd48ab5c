"""A folder of prepared data: a tokenizer, token stores, and a record of their origin."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from pg_jax import storage
from pg_jax.config import Config, flatten
from pg_jax.data import readers
from pg_jax.data.store import TokenStore

FORMAT_VERSION = 1
FILE_KEYS = ("train", "validation", "monolingual")
PARTS = (*FILE_KEYS, "monolingual_validation")


class Prepared:
    def __init__(self, folder: epath.Path):
        self.folder, self._record = folder, folder / "prepared.json"
        self.tokenizer_file = folder / "tokenizer.model"

    def record(self) -> dict[str, Any]:
        """Empty until all else is written."""
        if not self._record.exists():
            return {}
        return storage.read_record(self._record, FORMAT_VERSION, ("key",))

    def write_record(self, **fields: Any) -> None:
        storage.write_json(self._record, {"format_version": FORMAT_VERSION, **fields})

    def mark_incomplete(self) -> None:
        self._record.unlink(missing_ok=True)

    def stores(self) -> dict[str, TokenStore]:
        return {name: TokenStore(self.folder / name) for name in PARTS}


class Recipe(NamedTuple):
    """All that shapes prepared data: two sections of the config, and where its tokens come from."""

    data: Config
    tokenizer: Config
    pretrained_vocabulary: epath.Path | None = None  # A hub model's tokenizer.json.
    given_tokenizer: bytes | None = None  # A saved model's, which is taken as it is.
    classes: Sequence[str] = ()  # The labels that the method tells apart. They change no data.

    def files(self) -> dict[str, str]:
        return {key: self.data[key] for key in FILE_KEYS}

    def fingerprints(self) -> dict[str, str]:
        return {key: readers.fingerprint(spec) for key, spec in self.files().items()}

    def settings(self) -> dict[str, Any]:
        """All but the files. Shared stores are keyed by these, so their names must stay."""
        found = flatten(self.data, "data.") | flatten(self.tokenizer, "tokenizer.")
        for key in (*FILE_KEYS, "store"):
            del found[f"data.{key}"]
        if not self.data.label_threshold:  # The first stores were keyed without it.
            del found["data.label_threshold"]
        vocabulary = self.pretrained_vocabulary and self.pretrained_vocabulary.read_bytes()
        if content := self.given_tokenizer or vocabulary:
            found["tokenizer.sha256"] = hashlib.sha256(content).hexdigest()
        return found


def key_of(settings: Mapping[str, Any], data_sha256: Mapping[str, str]) -> str:
    described = json.dumps([FORMAT_VERSION, settings, data_sha256], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:16]
