"""Text to token ids and back, and the markers that frame a sentence pair."""

import functools
import io
import json
import logging
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import regex
import sentencepiece

from pg_jax.errors import UserError
from pg_jax.text.encoder_tokenizer import EncoderTokenizer
from pg_jax.text.pretrained_tokenizer import Pretrained
from pg_jax.text.words import vocabulary_words

UNKNOWN = 1  # In the vocabularies that are learned here.
UNKNOWN_WORD = "<unk>"
_SPACE_MARK = "\u2581"

log = logging.getLogger(__name__)


class Tokenizer(Protocol):
    """A pair is laid out as `opening(a) source turn(b) target eos`.

    Markers are lists of ids, so a pretrained vocabulary can spell them with tokens it knows.
    """

    model: bytes  # What a work directory keeps of it.
    languages: tuple[str, ...]
    vocab_size: int
    eos: int
    never_generated: tuple[int, ...]

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...
    def decode(self, ids: Sequence[int]) -> str: ...
    def opening(self, language: str) -> list[int]: ...
    def turn(self, language: str) -> list[int]: ...

    def spellings(self) -> list[bytes] | None:
        """Each token's bytes, with a space before a word. None if tokens are not subwords."""


class SentencePiece:
    """Lossless subwords. Markers are control symbols, which no text can produce."""

    def __init__(self, model: bytes):
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model, num_threads=1)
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
                unk_id=UNKNOWN,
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

    def spellings(self) -> list[bytes]:
        def spell(i: int) -> bytes:
            piece = self._processor.id_to_piece(i)
            if self._processor.is_byte(i):
                return bytes([int(piece[1:-1], 16)])
            return (
                b"" if self._processor.is_control(i) else piece.replace(_SPACE_MARK, " ").encode()
            )

        return [spell(i) for i in range(self.vocab_size)]

    def _encode_with_space_marks(self, text: str) -> list[int]:
        """Spells U+2581 in bytes; SentencePiece would read it as a space."""
        mark = [self._id(f"<0x{byte:02X}>") for byte in _SPACE_MARK.encode()]
        first, *rest = self._processor.encode(text.split(_SPACE_MARK))
        return first + [i for part in rest for i in mark + part]


class Words:
    """Lower-cased words, split much as GloVe's are. Rare words and exact spacing are lost."""

    _NO_SPACE = regex.compile(r" (?=[.,!?;:%)\]/-]|n't\b|'(?:s|re|ve|ll|d|m)\b)|(?<=[(\[$/-]) ")
    _MARKERS = ("<pad>", UNKNOWN_WORD, "<bos>", "<eos>", "<delim>")
    _BOS, eos, _DELIM = 2, 3, 4
    _SLOTS = 0

    def __init__(self, model: bytes):
        self.model = model
        saved = json.loads(model)
        self.languages: tuple[str, ...] = tuple(saved["languages"])
        markers = [*self._MARKERS, *(f"<{language}>" for language in self.languages)]
        self._pieces = markers + saved["words"] + [UNKNOWN_WORD] * self._SLOTS
        self.word_ids = {word: i for i, word in enumerate(saved["words"], len(markers))}
        self.vocab_size = len(self._pieces)
        self.never_generated = tuple(i for i in range(len(markers)) if i != self.eos)

    @classmethod
    def train(cls, sentences: Iterable[str], languages: Sequence[str], vocab_size: int) -> "Words":
        counts = Counter(word for sentence in sentences for word in vocabulary_words(sentence))
        ranked = sorted(counts.keys() - cls._MARKERS, key=lambda word: (-counts[word], word))
        words = ranked[: vocab_size - len(cls._MARKERS) - len(languages) - cls._SLOTS]
        known = sum(counts[word] for word in words) / counts.total()
        log.info(f"The {len(words):,} words of the vocabulary make up {known:.1%} of the text.")
        return cls(json.dumps({"languages": list(languages), "words": words}).encode())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._id(word) for word in vocabulary_words(text)] for text in texts]

    def decode(self, ids: Sequence[int], source: str = "") -> str:
        """A slot is spelled as the word of `source` that takes it."""
        copied = vocabulary_words(source) if self._SLOTS else []
        in_slots = {self._id(word): word for word in copied}
        return self._NO_SPACE.sub("", " ".join(in_slots.get(i, self._pieces[i]) for i in ids))

    def opening(self, language: str) -> list[int]:
        return [self._BOS, len(self._MARKERS) + self.languages.index(language)]

    def turn(self, language: str) -> list[int]:
        return [self._DELIM, self.opening(language)[1]]

    def spellings(self) -> None:
        return None

    def _id(self, word: str) -> int:
        return self.word_ids.get(word, UNKNOWN)


class CopyingWords(Words):
    """A word outside the vocabulary takes a slot, by its hash, and so a model can learn to copy it.

    Two rare words of one sentence share a slot once in 256 times, and the later is then written.
    """

    _SLOTS = 256

    def _id(self, word: str) -> int:
        if word in self.word_ids:
            return self.word_ids[word]
        return self.vocab_size - 1 - zlib.crc32(word.encode(errors="replace")) % self._SLOTS

    def with_stand_ins(self, ids: Sequence[int]) -> str:
        """Spells each slot as a made-up word that takes it, for text whose rare words are gone."""
        return self.decode(ids, " ".join(self._stand_ins.get(i, "") for i in ids))

    @functools.cached_property
    def _stand_ins(self) -> dict[int, str]:
        return {self._id(f"rare{i}"): f"rare{i}" for i in reversed(range(16 * self._SLOTS))}


KINDS: dict[str, Any] = {
    "subwords": SentencePiece,
    "words": Words,
    "copying": CopyingWords,
    "pretrained": Pretrained,
    "encoder": EncoderTokenizer,
}
WORD_KINDS = "words", "copying"
