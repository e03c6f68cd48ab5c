"""A pretrained encoder's vocabulary, for a judge. It frames a pair, and never spells an output."""

import functools
import gzip
import json
from collections.abc import Sequence
from typing import Any

from etils import epath

from pg_jax.errors import UserError
from pg_jax.text.pretrained_tokenizer import library_tokenizer


class EncoderTokenizer:
    """It is saved as a line of JSON, and then the gzipped tokenizer.json, which can be 16 MB."""

    never_generated: tuple[int, ...] = ()

    def __init__(self, model: bytes):
        self.model = model
        header, self._compressed = model.split(b"\n", 1)
        saved = json.loads(header)
        self.languages: tuple[str, ...] = tuple(saved["languages"])
        self.vocab_size: int = saved["vocab_size"]
        self._start, self.eos = saved["frame"]

    @classmethod
    def adopt(cls, path: epath.Path, languages: Sequence[str], _: int) -> "EncoderTokenizer":
        content = path.read_text("utf-8")
        try:
            library = library_tokenizer(content)
            start, end = library.encode("").ids
        except Exception as error:  # The tokenizers library raises the bare Exception.
            raise UserError(f"{path} cannot be read as an encoder's tokenizer: {error}") from error
        size = library.get_vocab_size()
        header = json.dumps({"languages": languages, "vocab_size": size, "frame": [start, end]})
        return cls(f"{header}\n".encode() + gzip.compress(library.to_str().encode(), 6, mtime=0))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._library.encode(text, add_special_tokens=False).ids for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return self._library.decode(list(ids))

    def opening(self, language: str) -> list[int]:
        return [self._start]

    def turn(self, language: str) -> list[int]:
        return [self.eos]

    def spellings(self) -> None:
        return None

    @functools.cached_property
    def _library(self) -> Any:
        return library_tokenizer(gzip.decompress(self._compressed).decode())
