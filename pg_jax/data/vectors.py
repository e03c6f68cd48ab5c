"""Reads word vectors from GloVe or fastText `.vec` text."""

import logging
import re
from collections.abc import Mapping

import numpy as np

from pg_jax import storage
from pg_jax.data import files
from pg_jax.errors import UserError

_NUMBER = re.compile(r"[-+]?\.?\d[\d.eE+-]*")

log = logging.getLogger(__name__)


def with_vectors(embedding_VxE: np.ndarray, word_ids: Mapping[str, int], path: str) -> np.ndarray:
    """A copy in which each word that has a vector starts with it. Narrow vectors fill a part."""
    embedding_VxE, width, found = np.array(embedding_VxE), 0, set()
    for number, line in enumerate(files.lines(storage.path(path), ""), 1):
        word, *values = re.split(" +", line.rstrip(" \r\n"))
        if not line.strip() or (number == 1 and word.isdigit() and len(values) == 1):
            continue  # A .vec file opens with its row count and width.
        width = width or len(values)
        if width > embedding_VxE.shape[1]:
            raise UserError(
                f"{path} has vectors of {width}: set config.model.embedding_width={width}."
            )
        if len(values) > width and not _NUMBER.fullmatch(values[-width - 1]):
            continue  # Some of GloVe's entries are several words.
        # A word's commonest casing comes first.
        wanted = word.lower() in word_ids and word.lower() not in found
        if wanted or not 0 < len(values) == width:
            vector = _numbers(values, width, f"{path}:{number}")
            embedding_VxE[word_ids[word.lower()], :width] = vector
            found.add(word.lower())
    if not found:
        raise UserError(f"{path} has a vector for no word of the vocabulary.")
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
