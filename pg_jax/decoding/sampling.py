"""Greedy, temperature, top-k and top-p decoding, in one loop."""

from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp

from pg_jax.decoding.search import Outputs, Search, is_done, no_outputs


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


class Samples(NamedTuple):
    """One output under way in each row, from that row's key alone. Rows may differ in step."""

    cache: Any  # It has read all but each row's last token.
    keys_B: jax.Array
    outputs: Outputs


def begin(
    search: Search, logits_BxV: jax.Array, cache: Any, keys_B: jax.Array, sampling: Sampling
) -> Samples:
    """Draws the first tokens."""
    nothing = no_outputs(len(logits_BxV), 1, search.steps)
    return _with_next_token(search, Samples(cache, keys_B, nothing), logits_BxV, sampling)


def extend(search: Search, samples: Samples, sampling: Sampling, until: Any) -> Samples:
    """Goes on until that many rows are done."""

    def step(samples: Samples) -> Samples:
        tokens_Bx1xT, length_Bx1, *_ = samples.outputs
        step_Bx1, parent_Bx1 = length_Bx1 - 1, jnp.zeros_like(length_Bx1)
        last_Bx1 = jnp.take_along_axis(tokens_Bx1xT[:, 0], step_Bx1, axis=1)
        logits_Bx1xV, cache = search.advance(samples.cache, parent_Bx1, last_Bx1, step_Bx1[:, 0])
        return _with_next_token(search, samples._replace(cache=cache), logits_Bx1xV[:, 0], sampling)

    return jax.lax.while_loop(lambda s: is_done(s.outputs).sum() < until, step, samples)


def sample(
    search: Search, logits_BxV: jax.Array, cache: Any, keys_B: jax.Array, sampling: Sampling
) -> Outputs:
    samples = begin(search, logits_BxV, cache, keys_B, sampling)
    return extend(search, samples, sampling, len(keys_B)).outputs


def _with_next_token(
    search: Search, samples: Samples, logits_BxV: jax.Array, sampling: Sampling
) -> Samples:
    def add(logits_V: jax.Array, key: jax.Array, done: jax.Array, old: Outputs) -> Outputs:
        tokens_1xT, length_1, log_prob_1, _ = old
        log_probs_V = search.log_probs(logits_V, step := length_1[0])
        token = choose(log_probs_V, jax.random.fold_in(key, step), sampling)
        new = Outputs(
            jnp.where(jnp.arange(search.steps) == step, token, tokens_1xT),
            length_1 + 1,
            log_prob_1 + log_probs_V[token],
            token[None] == search.eos,
        )
        return jax.tree.map(lambda kept, added: jnp.where(done, kept, added), old, new)

    outputs = jax.vmap(add)(logits_BxV, samples.keys_B, is_done(samples.outputs), samples.outputs)
    return samples._replace(outputs=outputs)
