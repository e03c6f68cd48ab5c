"""Beam search. Shapes: B inputs, N beams of each, V vocabulary."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.decoding.search import Outputs, Search, is_done, no_outputs


class Beams(NamedTuple):
    """The searches under way. Inputs may differ in step."""

    cache: Any  # With a row for each input. It has read all but each beam's last token.
    parent_BxN: jax.Array
    outputs: Outputs


def begin(search: Search, logits_BxV: jax.Array, cache: Any, beams: int) -> Beams:
    """Takes the likeliest first tokens."""
    nothing = no_outputs(len(logits_BxV), beams, search.steps)
    # All beams start alike, so only one may be extended.
    nothing = nothing._replace(log_prob_BxN=nothing.log_prob_BxN.at[:, 1:].set(-jnp.inf))
    return _grown(search, cache, nothing, logits_BxV[:, None])


def extend(search: Search, beams: Beams, until: Any) -> Beams:
    """Keeps the likeliest prefixes, ended ones among them, until that many inputs are done."""

    def step(beams: Beams) -> Beams:
        step_B = beams.outputs.length_BxN.max(axis=1) - 1
        last_BxN = jax.vmap(lambda tokens, i: tokens[:, i])(beams.outputs.tokens_BxNxT, step_B)
        logits_BxNxV, cache = search.advance(beams.cache, beams.parent_BxN, last_BxN, step_B)
        return _grown(search, cache, beams.outputs, logits_BxNxV)

    return jax.lax.while_loop(lambda beams: is_done(beams.outputs).sum() < until, step, beams)


def _grown(search: Search, cache: Any, outputs: Outputs, logits_BxNxV: jax.Array) -> Beams:
    vocab_size = logits_BxNxV.shape[-1]
    only_eos_V = jnp.where(jnp.arange(vocab_size) == search.eos, 0.0, -jnp.inf)

    def grow(old: Outputs, logits_NxV: jax.Array, done: jax.Array) -> tuple[jax.Array, Outputs]:
        log_probs_NxV = search.log_probs(logits_NxV, step := old.length_BxN.max())
        log_probs_NxV = jnp.where(old.finished_BxN[:, None], only_eos_V, log_probs_NxV)
        totals_NxV = old.log_prob_BxN[:, None] + log_probs_NxV
        log_prob_N, best_N = jax.lax.top_k(totals_NxV.ravel(), len(totals_NxV))
        parent_N, token_N = jnp.divmod(best_N, vocab_size)
        new = Outputs(
            old.tokens_BxNxT[parent_N].at[:, step].set(token_N),
            (old.length_BxN + ~old.finished_BxN)[parent_N],
            log_prob_N,
            token_N == search.eos,
        )
        return parent_N, jax.tree.map(lambda kept, added: jnp.where(done, kept, added), old, new)

    return Beams(cache, *jax.vmap(grow)(outputs, logits_BxNxV, is_done(outputs)))
