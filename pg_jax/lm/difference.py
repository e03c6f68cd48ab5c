"""Tags that tell a language model how far its target is from the wording of its source."""

import bisect

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs, Sentences

TAGS = ("close:", "free:", "bold:")
_MEASURED_BOUNDS = (0.35, 0.55)  # These cut `sample:english` into thirds.
# Steering grows with the same flag, and high values of it cost meaning, so these come early.
_ASKED_BOUNDS = (0.1, 0.3)


def measured_level(pairs: Pairs) -> jax.Array:
    """Each packed pair's tag, by the share of its target's token bigrams that its source lacks."""
    source_BxS, target_BxT = _bigram_pairs(pairs.source), _bigram_pairs(pairs.target)
    same_BxTxS = pairs.target_BxT[:, :, None] == pairs.source_BxS[:, None, :]
    same_BxTxS = same_BxTxS[:, :-1, :-1] & same_BxTxS[:, 1:, 1:]
    shared_BxT = (same_BxTxS & (target_BxT[:, :, None] == source_BxS[:, None, :])).any(axis=2)
    own_BxPxT = jnp.arange(pairs.target_length_B.shape[1])[:, None] == target_BxT[:, None, :]
    shared_BxP = jnp.sum(own_BxPxT & shared_BxT[:, None], axis=2)
    new_BxP = 1 - shared_BxP / jnp.maximum(pairs.target_length_B - 1, 1)
    return jnp.digitize(new_BxP, jnp.array(_MEASURED_BOUNDS))


def _bigram_pairs(side: Sentences) -> jax.Array:
    """Which pair the bigram at each place is in, or -1 if it spans two."""
    place_Tx1 = jnp.arange(side.tokens_BxT.shape[1])[:, None]
    pair_BxT = jnp.sum(place_Tx1 >= jnp.cumsum(side.length_B, axis=1)[:, None], axis=2)
    return jnp.where(pair_BxT[:, :-1] == pair_BxT[:, 1:], pair_BxT[:, 1:], -1)


def asked_level(difference: float) -> int:
    """The tag for a value of `--difference`."""
    return bisect.bisect_right(_ASKED_BOUNDS, difference)
