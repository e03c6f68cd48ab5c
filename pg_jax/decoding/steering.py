"""Steers any decoder away from its input's wording, and toward the input's protected spans.

A word is known by a rolling hash of its case-folded letters, which is the same however it is cut
into tokens.

Shapes: B inputs, N outputs of each, S places in the input, K tokens that could begin a word,
V vocabulary.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_LONGEST_NGRAM = 4
_BEFORE_INPUT, _BEFORE_OUTPUT = 1, 2  # Two hashes that match no word, nor each other.
# In nats: for a missing span's first token, for its next one, and against ending without it.
_TO_BEGIN, _TO_CONTINUE, _AGAINST_ENDING = 1.0, 5.0, 8.0


class Lexicon(NamedTuple):
    starts_word_V: Any
    hash_V: Any
    shift_V: Any  # A word's hash is multiplied by this, and then the token's is added.


class Guide(NamedTuple):
    """What steering knows of one input."""

    words_S: Any  # Hashes.
    openers_SxK: Any  # The tokens that could begin each word; V for none.
    tokens_S: Any
    span_S: Any  # The number of the protected span that each token is in, or -1.


class Penalty(NamedTuple):
    """For repeating the input's words. Without one, only the protected spans steer."""

    lexicon: Lexicon
    alpha: float


class Progress(NamedTuple):
    """What one output has said so far."""

    last_words_3: jax.Array
    continues_S: jax.Array  # The input tokens that would continue a span under way.
    missing_S: jax.Array  # Those of spans not yet written.


def overlap_penalty(guide: Guide, last_words_3: jax.Array, vocab_size: int) -> jax.Array:
    """Thompson and Post 2020, without alpha: n^4 for each input n-gram that a word would complete.

    Only a word's first token is charged. One that fits several places pays for the dearest.
    """
    matches_S = jnp.ones(len(guide.words_S), bool)
    charge_S = matches_S * 1.0
    for n in range(2, _LONGEST_NGRAM + 1):
        before_S = jnp.pad(guide.words_S, (n - 1, 0), constant_values=_BEFORE_INPUT)[: 1 - n]
        matches_S &= before_S == last_words_3[1 - n]
        charge_S += n**4 * matches_S
    return jnp.zeros(vocab_size).at[guide.openers_SxK].max(charge_S[:, None], mode="drop")


def span_bonus(guide: Guide, progress: Progress, vocab_size: int, eos: int) -> jax.Array:
    bonus_S = jnp.where(progress.continues_S, _TO_CONTINUE, _TO_BEGIN * _edges(guide.span_S, 1))
    bonus_V = jnp.zeros(vocab_size).at[guide.tokens_S].max(bonus_S * progress.missing_S)
    return bonus_V.at[eos].add(-_AGAINST_ENDING * progress.missing_S.any())


def start(guides: Guide, each: int) -> Progress:
    """Of `each` outputs for every input."""
    span_BxNxS = guides.span_S[:, None].repeat(each, axis=1)
    shape = *span_BxNxS.shape[:2], _LONGEST_NGRAM - 1
    no_words_BxNx3 = jnp.full(shape, _BEFORE_OUTPUT, jnp.uint32)
    return Progress(no_words_BxNx3, jnp.zeros_like(span_BxNxS, bool), span_BxNxS >= 0)


def bias(
    penalty: Penalty | None, guides: Guide, progress: Progress, vocab_size: int, eos: int
) -> jax.Array:
    """What is added to each output's logits."""

    def of_an_output(guide: Guide, own: Progress) -> jax.Array:
        bias_V = span_bonus(guide, own, vocab_size, eos)
        if penalty:
            bias_V -= penalty.alpha * overlap_penalty(guide, own.last_words_3, vocab_size)
        return bias_V

    return jax.vmap(jax.vmap(of_an_output, (None, 0)))(guides, progress)


def advance(
    penalty: Penalty | None,
    guides: Guide,
    progress: Progress,
    parent_BxN: jax.Array,
    token_BxN: jax.Array,
) -> Progress:
    """Each output becomes its parent with one more token."""

    def of_an_output(guide: Guide, rivals: Progress, parent: jax.Array, token: jax.Array) -> Any:
        words_3, continues_S, missing_S = (array[parent] for array in rivals)
        if penalty:
            starts_word, own_hash, shift = (array[token] for array in penalty.lexicon)
            words_3 = jnp.where(starts_word, jnp.roll(words_3, -1).at[-1].set(0), words_3)
            words_3 = words_3.at[-1].set(words_3[-1] * shift + own_hash)
        expected_S = missing_S & (continues_S | _edges(guide.span_S, 1))
        hit_S, last_S = expected_S & (guide.tokens_S == token), _edges(guide.span_S, -1)
        ends_S = hit_S & last_S
        written_S = ends_S.any() & (guide.span_S == guide.span_S[ends_S.argmax()])  # One at a time.
        return Progress(words_3, jnp.roll(hit_S & ~last_S, 1), missing_S & ~written_S)

    of_an_input = jax.vmap(of_an_output, (None, None, 0, 0))
    return jax.vmap(of_an_input)(guides, progress, parent_BxN, token_BxN)


def _edges(span_S: jax.Array, side: int) -> jax.Array:
    """The first token of each span, or with `side` -1 the last."""
    return (span_S >= 0) & (span_S != jnp.roll(jnp.append(span_S, -1), side)[:-1])
