"""Beam search. Shapes: B inputs, N beams of each, V vocabulary."""

import jax
import jax.numpy as jnp

from pg_jax.decoding.search import Choice, Outputs, Search
from pg_jax.decoding.truncation import top_k


def choose(search: Search, outputs: Outputs, logits_BxNxV: jax.Array) -> Choice:
    """Keeps the likeliest prefixes, ended ones among them."""
    (inputs, beams), vocab_size = outputs.length_BxN.shape, logits_BxNxV.shape[-1]
    only_eos_V = jnp.where(jnp.arange(vocab_size) == search.eos, 0.0, -jnp.inf)
    log_probs_BxNxV = search.log_probs(logits_BxNxV, outputs)
    log_probs_BxNxV = jnp.where(outputs.finished_BxN[..., None], only_eos_V, log_probs_BxNxV)
    totals_BxNxV = outputs.log_prob_BxN[..., None] + log_probs_BxNxV
    log_prob_BxN, best_BxN = top_k(totals_BxNxV.reshape(inputs, -1), beams)
    return Choice(*jnp.divmod(best_BxN, vocab_size), log_prob_BxN)
