"""Joins and pads batches, and draws random numbers for their rows."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs
from pg_jax.parallel import in_step

# What a row's key is used for. Each step of `GUMBEL` counts on from it.
PATTERN, HINTED_PATTERN, MIX, GUMBEL = range(4)
RECONSTRUCTED, DECOY, DECOYS_ORDER = range(2**16, 2**16 + 3)


def join(batches: Sequence[Any]) -> Any:
    """Joins batches for a single pass. Their rows alternate, so each stays on its device."""
    return jax.tree.map(lambda *x: jnp.stack(x, axis=1).reshape(-1, *x[0].shape[1:]), *batches)


def unjoin(batch: Any, count: int) -> list[Any]:
    def part(i: int) -> Any:
        return jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:])[:, i], batch)

    return [part(i) for i in range(count)]


def at_width(pairs: Pairs, width: int) -> Pairs:
    """Pads or cuts both sides, for a network that reads only one size."""
    return jax.tree.map(
        lambda x: jnp.pad(x, [(0, 0), (0, width)])[:, :width] if x.ndim == 2 else x, pairs
    )


def draw_per_row(draw: Callable[[jax.Array], jax.Array], keys_B: jax.Array, use: Any) -> jax.Array:
    """Randomness belongs to a row, so it is the same however the batch is cut up."""
    return jax.vmap(lambda key: draw(jax.random.fold_in(key, use)))(in_step.constrain_rows(keys_B))


def validation_keys(pairs: Pairs) -> jax.Array:
    """A validation pair's draws depend on its words, not on its place in a batch."""
    return jax.vmap(jax.random.key)(pairs.source_BxS.sum(axis=1))
