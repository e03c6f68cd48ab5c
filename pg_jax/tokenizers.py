"""Text to token ids and back, and the markers that frame a sentence pair."""

import io
from collections.abc import Iterable, Sequence
from typing import Protocol

import sentencepiece

from pg_jax.errors import UserError

_SPACE_MARK = "\u2581"


class Tokenizer(Protocol):
    """A pair is laid out as `opening(a) source turn(b) target eos`.

    Markers are lists of ids, so a pretrained vocabulary can spell them with tokens it knows.
    """

    languages: tuple[str, ...]
    vocab_size: int
    eos: int
    never_generated: tuple[int, ...]

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...
    def decode(self, ids: Sequence[int]) -> str: ...
    def opening(self, language: str) -> list[int]: ...
    def turn(self, language: str) -> list[int]: ...


class SentencePiece:
    """Lossless subwords. Markers are control symbols, which no text can produce."""

    def __init__(self, model: bytes):
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._id = self._processor.piece_to_id
        self.vocab_size: int = self._processor.get_piece_size()
        self.eos: int = self._id("<eos>")
        markers = [i for i in range(self.vocab_size) if self._processor.is_control(i)]
        tags = [i for i in markers if i > self._id("<delim>")]
        self.languages = tuple(self._processor.id_to_piece(i)[1:-1] for i in tags)
        # A generated tab or line break would shift the lines of an output file.
        control_bytes = [self._id(f"<0x{byte:02X}>") for byte in (*range(32), 127)]
        self.never_generated = tuple(
            i for i in (*markers, self._processor.unk_id(), *control_bytes) if i != self.eos
        )

    @classmethod
    def train(
        cls, sentences: Iterable[str], languages: Sequence[str], vocab_size: int
    ) -> "SentencePiece":
        """Learns at most `vocab_size` pieces: fewer if the text has no more to give."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(" " + sentence for sentence in sentences),
                model_writer=model,
                vocab_size=vocab_size,
                hard_vocab_limit=False,
                byte_fallback=True,
                split_digits=True,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                add_dummy_prefix=False,
                pad_id=0,
                unk_id=1,
                bos_id=2,
                eos_id=3,
                bos_piece="<bos>",
                eos_piece="<eos>",
                control_symbols=["<delim>", *(f"<{language}>" for language in languages)],
                num_threads=8,  # Fixed, because the pieces learned depend on it.
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            if "smaller than required_chars" not in str(error):
                raise
            raise UserError(
                f"config.tokenizer.vocab_size is {vocab_size}, too few for the characters "
                "in this data. Raise it."
            ) from error
        return cls(model.getvalue())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        # The leading space gives a first word the same pieces as it has elsewhere.
        spaced = [" " + text if text else "" for text in texts]
        encoded = self._processor.encode(spaced)
        for index, text in enumerate(spaced):
            if _SPACE_MARK in text:
                encoded[index] = self._encode_with_space_marks(text)
        return encoded

    def decode(self, ids: Sequence[int]) -> str:
        return self._processor.decode([int(i) for i in ids]).removeprefix(" ")

    def opening(self, language: str) -> list[int]:
        return [self._id("<bos>"), self._id(f"<{language}>")]

    def turn(self, language: str) -> list[int]:
        return [self._id("<delim>"), self._id(f"<{language}>")]

    def _encode_with_space_marks(self, text: str) -> list[int]:
        """Spells U+2581 in bytes; SentencePiece would read it as a space."""
        mark = [self._id(f"<0x{byte:02X}>") for byte in _SPACE_MARK.encode()]
        first, *rest = self._processor.encode(text.split(_SPACE_MARK))
        return first + [i for part in rest for i in mark + part]
