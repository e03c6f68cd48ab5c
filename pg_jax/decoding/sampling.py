"""Greedy, temperature, top-k and top-p decoding. Shapes: B rows, V vocabulary, K of it kept."""

from collections.abc import Callable

import flax.struct
import jax
import jax.numpy as jnp

from pg_jax.decoding.search import Choice, Outputs, Search, is_done, written
from pg_jax.decoding.truncation import in_nucleus, top_k
from pg_jax.method import Cache, Logits


@flax.struct.dataclass
class Sampling:
    """A new temperature or p needs no new compilation."""

    temperature: float = 1.0  # 0 is greedy.
    top_p: float | None = None
    top_k: int = flax.struct.field(pytree_node=False, default=0)


def draw(log_probs_BxV: jax.Array, keys_B: jax.Array, sampling: Sampling) -> jax.Array:
    """Applies the temperature, then top-k, then top-p, and draws a token for each row."""
    scores_BxK, ids_BxK = log_probs_BxV, None
    if sampling.top_k:
        scores_BxK, ids_BxK = top_k(log_probs_BxV, min(sampling.top_k, log_probs_BxV.shape[1]))
    greedy = sampling.temperature == 0
    scaled_BxK = scores_BxK - scores_BxK.max(axis=1, keepdims=True)
    scaled_BxK /= jnp.where(greedy, 1.0, sampling.temperature)
    if sampling.top_p is not None:
        kept_BxK = in_nucleus(jax.nn.softmax(scaled_BxK), sampling.top_p)
        scaled_BxK = jnp.where(kept_BxK, scaled_BxK, -jnp.inf)
    drawn_B = jax.vmap(jax.random.categorical)(keys_B, scaled_BxK)
    place_Bx1 = jnp.where(greedy, scores_BxK.argmax(axis=1), drawn_B)[:, None]
    return (place_Bx1 if ids_BxK is None else jnp.take_along_axis(ids_BxK, place_Bx1, axis=1))[:, 0]


def choose(
    search: Search, outputs: Outputs, logits_Bx1xV: jax.Array, keys_B: jax.Array, sampling: Sampling
) -> Choice:
    """A row's token comes from its own key and step alone. Rows may differ in step."""
    log_probs_BxV = search.log_probs(logits_Bx1xV, outputs)[:, 0]
    keys_B = jax.vmap(jax.random.fold_in)(keys_B, written(outputs))
    token_Bx1 = draw(log_probs_BxV, keys_B, sampling)[:, None]
    total_Bx1 = outputs.log_prob_BxN + jnp.take_along_axis(log_probs_BxV, token_Bx1, axis=1)
    return Choice(0 * token_Bx1, token_Bx1, total_Bx1)


def sample(
    search: Search,
    advance: Callable[..., Logits],
    first: Logits,
    keys_B: jax.Array,
    sampling: Sampling,
) -> Outputs:
    """One compiled loop, for a training step. `advance` is a `Decoder`'s, with its params."""
    State = tuple[Outputs, Choice, Cache]

    def chosen(outputs: Outputs, logits_Bx1xV: jax.Array, cache: Cache) -> State:
        choice = choose(search, outputs, logits_Bx1xV, keys_B, sampling)
        return search.extended(outputs, choice, logits_Bx1xV), choice, cache

    def step(state: State) -> State:
        outputs, (parent_Bx1, token_Bx1, _), cache = state
        return chosen(outputs, *advance(cache, parent_Bx1, token_Bx1, written(outputs) - 1))

    logits_BxV, cache = first
    start = chosen(search.no_outputs(len(keys_B), 1), logits_BxV[:, None], cache)
    return jax.lax.while_loop(lambda state: ~is_done(state[0]).all(), step, start)[0]
