"""Greedy, temperature, top-k and top-p decoding, in one loop."""

from typing import Any

import flax.struct
import jax
import jax.numpy as jnp

from pg_jax.decoding.search import Outputs, Search


@flax.struct.dataclass
class Sampling:
    """A new temperature or p needs no new compilation."""

    temperature: float = 1.0  # 0 is greedy.
    top_p: float | None = None
    top_k: int = flax.struct.field(pytree_node=False, default=0)


def choose(log_probs_V: jax.Array, key: jax.Array, sampling: Sampling) -> jax.Array:
    """Applies the temperature, then top-k, then top-p, and draws a token."""
    vocab_size = len(log_probs_V)
    scores_K, ids_K = log_probs_V, jnp.arange(vocab_size)
    if sampling.top_k or sampling.top_p is not None:
        scores_K, ids_K = jax.lax.top_k(log_probs_V, min(sampling.top_k or vocab_size, vocab_size))
    greedy = sampling.temperature == 0
    scaled_K = (scores_K - scores_K.max()) / jnp.where(greedy, 1.0, sampling.temperature)
    if sampling.top_p is not None:
        probs_K = jax.nn.softmax(scaled_K)
        scaled_K = jnp.where(jnp.cumsum(probs_K) - probs_K < sampling.top_p, scaled_K, -jnp.inf)
    return ids_K[jnp.where(greedy, jnp.argmax(scores_K), jax.random.categorical(key, scaled_K))]


def sample(
    search: Search, logits_BxV: jax.Array, cache: Any, keys_B: jax.Array, sampling: Sampling
) -> Outputs:
    """One output a row, from that row's key alone. Stops as soon as every row has ended."""
    rows = len(logits_BxV)

    def unfinished(carry: Any) -> jax.Array:
        step, _, _, outputs = carry
        return (step < search.steps) & ~outputs.finished_BxN.all()

    def extend(carry: Any) -> Any:
        step, logits_BxV, cache, (tokens_BxT, length_B, log_prob_B, finished_B) = carry
        log_probs_BxV = search.log_probs(logits_BxV, step)
        step_keys_B = jax.vmap(jax.random.fold_in, (0, None))(keys_B, step)
        token_B = jax.vmap(choose, (0, 0, None))(log_probs_BxV, step_keys_B, sampling)
        outputs = Outputs(
            tokens_BxT.at[:, step].set(token_B),
            length_B + ~finished_B,
            log_prob_B + jnp.where(finished_B, 0, log_probs_BxV[jnp.arange(rows), token_B]),
            finished_B | (token_B == search.eos),
        )
        return step + 1, *search.next_logits(cache, token_B, step), outputs

    nothing = Outputs(
        jnp.zeros((rows, search.steps), int),
        jnp.zeros(rows, int),
        jnp.zeros(rows),
        jnp.zeros(rows, bool),
    )
    outputs = jax.lax.while_loop(unfinished, extend, (0, logits_BxV, cache, nothing))[-1]
    return jax.tree.map(lambda array: array[:, None], outputs)
