"""Lays a sentence pair out as one row of tokens: `<bos><en> source <delim><fr> target <eos>`."""

import enum
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

Piece = tuple[jax.Array, jax.Array]  # Padded tokens, and each row's length.


class Part(enum.IntEnum):
    OPENING = 0
    SOURCE = 1
    TURN = 2
    TAG = 3  # How far the target is from the source's wording. Most models have none.
    TARGET = 4
    END = 5
    PADDING = 6


def marker(ids_by_language: Sequence[Sequence[int]], language_B: jax.Array) -> Piece:
    """Looks up each row's marker. Markers may differ in length from language to language."""
    lengths = np.array([len(ids) for ids in ids_by_language])
    table = np.array(
        [[*ids] + [0] * (lengths.max() - len(ids)) for ids in ids_by_language], np.int32
    )
    return jnp.asarray(table)[language_B], jnp.asarray(lengths)[language_B]


def concatenate(pieces: Sequence[Piece], width: int) -> tuple[jax.Array, jax.Array]:
    """Joins one piece for each `Part` with no gaps. Returns the tokens and the part of each."""
    (rows,) = {len(length_B) for _, length_B in pieces}
    tokens_BxL = jnp.zeros((rows, width), jnp.int32)
    parts_BxL = jnp.full((rows, width), Part.PADDING.value)
    offset_BxL = jnp.broadcast_to(jnp.arange(width), (rows, width))
    for part, (piece_BxP, length_B) in enumerate(pieces):
        if piece_BxP.shape[1]:
            inside_BxL = (offset_BxL >= 0) & (offset_BxL < length_B[:, None])
            gathered_BxL = jnp.take_along_axis(piece_BxP, offset_BxL, axis=1, mode="clip")
            tokens_BxL = jnp.where(inside_BxL, gathered_BxL, tokens_BxL)
            parts_BxL = jnp.where(inside_BxL, part, parts_BxL)
        offset_BxL -= length_B[:, None]
    return tokens_BxL, parts_BxL


def attention_mask(parts_BxL: jax.Array, visible_source: bool) -> jax.Array:
    """The mask is causal, but with a visible source every place sees all before the target."""
    rows, length = parts_BxL.shape
    mask_BxLxK = jnp.broadcast_to(jnp.tri(length, dtype=bool), (rows, length, length))
    if visible_source:
        mask_BxLxK |= (parts_BxL < Part.TARGET)[:, None, :]
    return mask_BxLxK
