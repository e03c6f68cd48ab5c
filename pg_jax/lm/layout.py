"""Lays sentence pairs out as tokens: `<bos><en> source <delim><fr> target`, and then `<eos>`.

A packed row holds several pairs, one after the other. The end is predicted, but never read.

Shapes: B rows, L tokens in a row, P most pairs in a row.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs
from pg_jax.lm import difference
from pg_jax.text.tokenizers import Tokenizer


class Part(enum.IntEnum):
    OPENING = 0
    SOURCE = 1
    TURN = 2
    TAG = 3  # How far the target is from the source's wording. Most models have none.
    TARGET = 4


class Row(NamedTuple):
    """A laid-out batch: at each place, the token read and the token to predict."""

    inputs_BxL: jax.Array
    part_BxL: jax.Array
    pair_BxL: jax.Array  # Which of the row's pairs the place is in, or -1 for padding.
    positions_BxL: jax.Array  # They start again in each pair.
    labels_BxL: jax.Array
    language_BxL: jax.Array  # Of the label.
    in_source_BxL: jax.Array  # Whether the label is one of the x_i of Eq. 3.
    in_target_BxL: jax.Array  # Whether it is one of the y_j, or the end.

    def inputs(self, visible_source: bool) -> tuple[jax.Array, ...]:
        """What a `Transformer` is called with."""
        writing_BxL = jnp.where(self.in_target_BxL, self.language_BxL, -1)
        return self.inputs_BxL, self.positions_BxL, writing_BxL, self.attention_mask(visible_source)

    def attention_mask(self, visible_source: bool) -> jax.Array:
        """Causal within a pair. With a visible source, every place sees all before the target."""
        seen_BxLxK = jnp.tri(self.pair_BxL.shape[1], dtype=bool)
        if visible_source:
            seen_BxLxK |= (self.part_BxL < Part.TARGET)[:, None, :]
        return seen_BxLxK & (self.pair_BxL[:, :, None] == self.pair_BxL[:, None, :])


class _Piece(NamedTuple):
    """One part of every pair: where each pair's run of tokens starts, and its length."""

    tokens_BxT: jax.Array
    start_BxP: jax.Array
    length_BxP: jax.Array


class Layout:
    """Monolingual text, which is not `parallel`, is a target with no source and no turn."""

    def __init__(self, tokenizer: Tokenizer, tagged: bool, parallel: bool = True):
        self.eos = tokenizer.eos
        self.openings = [tokenizer.opening(language) for language in tokenizer.languages]
        self.turns = [tokenizer.turn(language) * parallel for language in tokenizer.languages]
        self.tags = tokenizer.encode([tag * (tagged and parallel) for tag in difference.TAGS])
        # The most tokens that a pair reads besides its sentences.
        self.markers = sum(max(map(len, ids)) for ids in (self.openings, self.turns, self.tags))

    def rows(self, pairs: Pairs, length: int, scored_at: int | None = None) -> Row:
        """For training, each pair has its own tag, and one with no target only fills up a batch.

        For scoring, every pair counts, and has the tag of the level `scored_at`.
        """
        pairs, keep_empty = _as_packed(pairs), scored_at is not None
        level_BxP = jnp.full_like(pairs.target_lang_B, scored_at or 0)
        if any(self.tags) and scored_at is None:
            level_BxP = difference.measured_level(pairs)
        tag = _marker(self.tags, level_BxP)
        # A translation has no tag.
        tag = tag._replace(length_BxP=tag.length_BxP * (pairs.source_lang_B == pairs.target_lang_B))
        used_BxP = (pairs.target_length_B > 0) | keep_empty
        return self._laid_out(pairs, tag, _end_to_end(*pairs.target), used_BxP, length)

    def prompts(self, sources: Pairs) -> Row:
        """In the place of a target, `sources` has the tag to ask for, if any."""
        sources = _as_packed(sources)
        tag, length = _end_to_end(*sources.target), sources.source_BxS.shape[1] + self.markers
        no_target = tag._replace(length_BxP=0 * tag.length_BxP)
        return self._laid_out(sources, tag, no_target, jnp.ones_like(tag.length_BxP, bool), length)

    def _laid_out(
        self, pairs: Pairs, tag: _Piece, target: _Piece, used_BxP: jax.Array, length: int
    ) -> Row:
        opening = _marker(self.openings, pairs.source_lang_B)
        turn = _marker(self.turns, pairs.target_lang_B)
        pieces = opening, _end_to_end(*pairs.source), turn, tag, target
        tokens, part, pair, positions = _concatenate(pieces, used_BxP, length)
        ends = _next(pair, -1) != pair
        in_source = ~ends & (_next(part) == Part.SOURCE) & (pair >= 0)
        in_target = (ends | (_next(part) == Part.TARGET)) & (pair >= 0)
        languages = _at(pairs.target_lang_B, pair), _at(pairs.source_lang_B, pair)
        labels, language = (
            jnp.where(ends, self.eos, _next(tokens)),
            jnp.where(in_target, *languages),
        )
        return Row(tokens, part, pair, positions, labels, language, in_source, in_target)


def _concatenate(
    pieces: Sequence[_Piece], used_BxP: jax.Array, length: int
) -> tuple[jax.Array, ...]:
    """Joins the pieces with no gaps. Gives each place's token, part, pair and position."""
    rows, place_L = len(used_BxP), jnp.arange(length)
    lengths = jnp.stack([p.length_BxP * used_BxP for p in pieces], axis=2).reshape(rows, -1)
    ends = jnp.cumsum(lengths, axis=1)
    piece_BxL = jnp.sum(place_L[:, None] >= ends[:, None], axis=2)
    pair_BxL, part_BxL = jnp.divmod(piece_BxL, len(pieces))
    offset_BxL, tokens_BxL = place_L - _at(ends - lengths, piece_BxL), 0 * piece_BxL
    for part, (tokens_BxT, start_BxP, _) in enumerate(pieces):
        if tokens_BxT.shape[1]:
            own_BxL = _at(tokens_BxT, _at(start_BxP, pair_BxL) + offset_BxL)
            tokens_BxL = jnp.where(part_BxL == part, own_BxL, tokens_BxL)
    positions_BxL = place_L - _at(ends - lengths, piece_BxL - part_BxL)
    real_BxL = place_L < ends[:, -1:]
    pair_BxL = jnp.where(real_BxL, pair_BxL, -1)
    return tokens_BxL * real_BxL, part_BxL, pair_BxL, positions_BxL * real_BxL


def _marker(ids_by_kind: Sequence[Sequence[int]], kind_BxP: jax.Array) -> _Piece:
    """Markers may differ in length from language to language."""
    lengths = jnp.array([len(ids) for ids in ids_by_kind])
    all_ids = jnp.array([token for ids in ids_by_kind for token in ids], jnp.int32)
    starts = jnp.cumsum(lengths) - lengths
    return _Piece(jnp.tile(all_ids, (len(kind_BxP), 1)), starts[kind_BxP], lengths[kind_BxP])


def _end_to_end(tokens_BxT: jax.Array, length_BxP: jax.Array) -> _Piece:
    return _Piece(tokens_BxT, jnp.cumsum(length_BxP, axis=1) - length_BxP, length_BxP)


def _as_packed(pairs: Pairs) -> Pairs:
    return Pairs(*(x[:, None] if x.ndim == 1 else x for x in pairs))


def _at(x_BxN: jax.Array, index_BxL: jax.Array) -> jax.Array:
    return jnp.take_along_axis(x_BxN, index_BxL, axis=1, mode="clip")


def _next(x_BxL: jax.Array, after_the_last: int = 0) -> jax.Array:
    return jnp.pad(x_BxL[:, 1:], [(0, 0), (0, 1)], constant_values=after_the_last)
