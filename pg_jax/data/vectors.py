"""Reads word vectors from GloVe or fastText `.vec` text."""

import logging
import re
from collections.abc import Container

import numpy as np

from pg_jax import storage
from pg_jax.config.keys import Key, text
from pg_jax.data import files
from pg_jax.errors import UserError
from pg_jax.text.tokenizers import Tokenizer, Words

_NUMBER = re.compile(r"[-+]?\.?\d[\d.eE+-]*")

KEYS = {
    "model.vectors": Key(
        "",
        text,
        "GloVe or `.vec` text to start the embeddings from. Narrower vectors fill the first "
        "columns.",
        shapes_weights=False,
    ),
}
log = logging.getLogger(__name__)


def read(path: str, wanted: Container[str]) -> dict[str, np.ndarray]:
    """Returns the vectors of the wanted lower-cased words. No others are held in memory."""
    found: dict[str, np.ndarray] = {}
    width = 0
    for number, line in enumerate(files.lines(storage.path(path), "utf-8"), 1):
        word, *values = filter(None, line.rstrip("\r\n").split(" ")) if line.strip() else [""]
        if not word or (number == 1 and word.isdigit() and len(values) == 1):
            continue  # A .vec file opens with its row count and width.
        width = width or len(values)
        if len(values) > width and not _NUMBER.fullmatch(values[-width - 1]):
            continue  # Some of GloVe's entries are several words.
        # A word's commonest casing comes first.
        if (word.lower() in wanted and word.lower() not in found) or not 0 < len(values) == width:
            found[word.lower()] = _numbers(values, width, f"{path}:{number}")
    if not found:
        raise UserError(f"{path} has a vector for no word of the text.")
    return found


def start_from(embedding_VxE: np.ndarray, tokenizer: Tokenizer, path: str) -> np.ndarray:
    """Returns a copy with the file's vectors in their words' rows. Narrow ones fill a part."""
    assert isinstance(tokenizer, Words)
    word_ids = tokenizer.word_ids
    embedding_VxE, found = np.array(embedding_VxE), read(path, word_ids)
    vectors_NxW = np.stack(list(found.values()))
    if (width := vectors_NxW.shape[1]) > embedding_VxE.shape[1]:
        raise UserError(f"{path} has vectors of {width}: set config.model.embedding_width={width}.")
    embedding_VxE[[word_ids[word] for word in found], :width] = vectors_NxW
    log.info(
        f"{path} covers {len(found):,} of the vocabulary's {len(word_ids):,} words "
        f"({len(found) / len(word_ids):.1%}), with {width} values each."
    )
    return embedding_VxE


def _numbers(values: list[str], width: int, place: str) -> np.ndarray:
    try:
        vector = np.array(values, np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not 0 < len(vector) == width or not np.isfinite(vector).all():
        raise UserError(
            f"{place}: a line must be a word and {width or 'some'} numbers, split by spaces."
        )
    return vector
