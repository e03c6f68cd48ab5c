"""A pretrained model's own vocabulary, with markers that it already understands."""

import json
from collections.abc import Sequence
from typing import Any

import regex
import tokenizers
from etils import epath

from pg_jax.errors import UserError

# A byte-level vocabulary writes the bytes that do not print as U+0100 and up.
_TO_BYTES = dict(enumerate((*range(33), *range(127, 161), 173), 256))
_BYTE_LEVEL_LINE_BREAK = "\u010a"
_BYTE_TOKEN = regex.compile(r"<0x([0-9A-F]{2})>")
_PROBE = "Zo\u00eb paid  $4.50, \u4f60\u597d \U0001f980"


def library_tokenizer(tokenizer_json: str) -> Any:
    """It encodes a text whole and as plain text, whatever padding and truncation were saved."""
    tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


class Pretrained:
    """Subwords over bytes, as GPT-2's, or over characters with bytes to fall back on, as Gemma's.

    Its markers are plain words and its end is a line break. No text can be mistaken for them:
    sentences hold no line break.
    """

    def __init__(self, model: bytes):
        self.model = model
        saved = json.loads(model)
        self.vocab_size: int = saved["vocab_size"]
        self.languages: tuple[str, ...] = tuple(saved["markers"])
        self.markers: dict[str, list[str]] = saved["markers"]
        self.start: list[int] = saved.get("start", [])  # What the model's every text begins with.
        self.library = library_tokenizer(json.dumps(saved["tokenizer"]))
        *self._added_space, self.eos = self._encode_from_the_start("\n")
        self.byte_level = self.library.id_to_token(self.eos) == _BYTE_LEVEL_LINE_BREAK
        added = {token["id"]: token for token in saved["tokenizer"]["added_tokens"]}
        self._spellings = [self._spell(i, added.get(i)) for i in range(self.vocab_size)]
        control = regex.compile(rb"[\x00-\x1f\x7f]|^$")
        self.never_generated = tuple(
            i for i, piece in enumerate(self._spellings) if control.search(piece) and i != self.eos
        )

    @classmethod
    def adopt(cls, path: epath.Path, languages: Sequence[str], vocab_size: int) -> "Pretrained":
        """From a tokenizer.json. `vocab_size` is the model's, which may have unused rows."""
        markers = {language: [f"{language}:", f"\n{language}:"] for language in languages}
        if len(languages) == 1:
            markers = {languages[0]: ["Original:", "\nIn other words:"]}
        content = path.read_bytes()
        try:
            theirs = json.loads(content)
            if theirs.get("normalizer") == {"type": "NFC"}:  # Kept words must keep their bytes.
                theirs["normalizer"] = None
            saved = {"markers": markers, "vocab_size": vocab_size, "tokenizer": theirs}
            tokenizer = cls(json.dumps(saved).encode())
            lossless = tokenizer.decode(*tokenizer.encode([_PROBE])) == _PROBE
        except Exception as error:  # The tokenizers library raises the bare Exception.
            raise UserError(f"{path} cannot be read as a tokenizer: {error}") from error
        if not lossless:
            raise UserError(f"{path} cannot spell every text. It needs a token for each byte.")
        framed, bare = (
            list(tokenizer.library.encode("a", add_special_tokens=add).ids) for add in (True, False)
        )
        if start := [int(i) for i in framed[: framed.index(bare[0])]]:
            return cls(json.dumps(saved | {"start": start}).encode())
        return tokenizer

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._encode(" " + text) if text else [] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        spelled = b"".join(self._spellings[i] for i in ids)
        return spelled.decode(errors="replace").removeprefix(" ")

    def opening(self, language: str) -> list[int]:
        return self.start + self._encode_from_the_start(self.markers[language][0])

    def turn(self, language: str) -> list[int]:
        return self._encode(self.markers[language][1])

    def spellings(self) -> list[bytes]:
        return self._spellings

    def _spell(self, token: int, added: dict[str, Any] | None) -> bytes:
        if added and added["special"]:
            return b""
        piece = self.library.id_to_token(token) or ""
        if self.byte_level:
            return piece.encode() if added else piece.translate(_TO_BYTES).encode("latin-1")
        if byte := _BYTE_TOKEN.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return piece.replace("\u2581", " ").encode()

    def _encode(self, text: str) -> list[int]:
        """For text that follows other text. Some tokenizers put a space before all they get."""
        if not self._added_space:
            return self._encode_from_the_start(text)
        return self._encode_from_the_start(f"\n{text}")[len(self._added_space) + 1 :]

    def _encode_from_the_start(self, text: str) -> list[int]:
        return self.library.encode(text, add_special_tokens=False).ids
