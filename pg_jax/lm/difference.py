"""Tags that tell a language model how far its target is from the wording of its source."""

import bisect

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs

TAGS = ("close:", "free:", "bold:")
_MEASURED_BOUNDS = (0.35, 0.55)  # These cut `sample:english` into thirds.
# Steering grows with the same flag, and high values of it cost meaning, so these come early.
_ASKED_BOUNDS = (0.1, 0.3)


def measured_level(pairs: Pairs) -> jax.Array:
    """Each pair's tag, by the share of its target's token bigrams that its source lacks."""
    same_BxTxS = pairs.target_BxT[:, :, None] == pairs.source_BxS[:, None, :]
    same_BxTxS &= jnp.arange(same_BxTxS.shape[2]) < pairs.source_length_B[:, None, None]
    shared_BxT = (same_BxTxS[:, :-1, :-1] & same_BxTxS[:, 1:, 1:]).any(axis=2)
    bigrams_B = pairs.target_length_B - 1
    shared_B = jnp.sum(shared_BxT & (jnp.arange(shared_BxT.shape[1]) < bigrams_B[:, None]), axis=1)
    return jnp.digitize(1 - shared_B / jnp.maximum(bigrams_B, 1), jnp.array(_MEASURED_BOUNDS))


def asked_level(difference: float) -> int:
    """The tag for a value of `--difference`."""
    return bisect.bisect_right(_ASKED_BOUNDS, difference)
