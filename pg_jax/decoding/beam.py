"""Beam search."""

from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.decoding.search import Outputs, Search


def beam_search(search: Search, logits_BxV: jax.Array, cache: Any, beams: int) -> Outputs:
    """Keeps the likeliest prefixes, ended ones among them, until all have ended.

    Outputs come best first: ended before cut off, then by log-probability per token.
    """
    rows, vocab_size = logits_BxV.shape
    row_Bx1 = jnp.arange(rows)[:, None]
    only_eos_V = jnp.where(jnp.arange(vocab_size) == search.eos, 0.0, -jnp.inf)

    def unfinished(carry: Any) -> jax.Array:
        step, _, _, outputs = carry
        return (step < search.steps) & ~outputs.finished_BxN.all()

    def extend(carry: Any) -> Any:
        step, logits, cache, outputs = carry
        log_probs_BxNxV = search.log_probs(logits, step).reshape(rows, beams, vocab_size)
        log_probs_BxNxV = jnp.where(outputs.finished_BxN[..., None], only_eos_V, log_probs_BxNxV)
        totals = (outputs.log_prob_BxN[..., None] + log_probs_BxNxV).reshape(rows, -1)
        log_prob_BxN, best_BxN = jax.lax.top_k(totals, beams)
        parent_BxN, token_BxN = jnp.divmod(best_BxN, vocab_size)
        parents = jax.tree.map(lambda array: array[row_Bx1, parent_BxN], outputs)
        outputs = Outputs(
            parents.tokens_BxNxT.at[:, :, step].set(token_BxN),
            parents.length_BxN + ~parents.finished_BxN,
            log_prob_BxN,
            token_BxN == search.eos,
        )
        cache = jax.tree.map(lambda array: array[(row_Bx1 * beams + parent_BxN).ravel()], cache)
        step_R = jnp.full(rows * beams, step)
        return step + 1, *search.next_logits(cache, token_BxN.ravel(), step_R), outputs

    nothing = Outputs(
        jnp.zeros((rows, beams, search.steps), int),
        jnp.zeros((rows, beams), int),
        # All beams start alike, so only one may be extended.
        jnp.full((rows, beams), -jnp.inf).at[:, 0].set(0.0),
        jnp.zeros((rows, beams), bool),
    )
    start = jax.tree.map(lambda array: jnp.repeat(array, beams, axis=0), (logits_BxV, cache))
    outputs: Any = jax.lax.while_loop(unfinished, extend, (0, *start, nothing))[-1]
    order_BxN = jnp.lexsort((-outputs.log_prob_BxN / outputs.length_BxN, ~outputs.finished_BxN))
    return jax.tree.map(lambda array: array[row_Bx1, order_BxN], outputs)
