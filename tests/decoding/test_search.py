"""The loops on a stand-in model: a table of logits by the last two tokens."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from pg_jax.decoding.copying import copying_decoder
from pg_jax.decoding.refilling import refilled
from pg_jax.decoding.sampling import Sampling, draw, sample
from pg_jax.decoding.search import Search
from pg_jax.decoding.stepping import Prompts, Stepper
from pg_jax.decoding.truncation import in_nucleus, top_k_in_passes

BANNED, EOS, VOCAB, STEPS = 0, 1, 6, 5
TABLE = np.random.default_rng(3).normal(size=(VOCAB, VOCAB, VOCAB)).astype(np.float32)
STARTS = np.arange(VOCAB)
FIRST_LOGITS = TABLE[0, STARTS]


def next_logits(previous, token, step):
    return jnp.asarray(TABLE)[previous, token], token


SEARCH = Search(STEPS, EOS, (BANNED,))


def beam_search(beams, next_logits=next_logits, search=SEARCH):
    """Every input's beams, the best first. With no beams, a sample."""
    decoder = copying_decoder(lambda *_: (FIRST_LOGITS, STARTS), lambda _, *a: next_logits(*a))
    stepper, how = Stepper(decoder, search, jax.jit), (None, Sampling(), beams)
    begun = stepper.begin(None, Prompts(STARTS, STARTS, None), *how)
    rows = dict(enumerate(STARTS))
    found = dict(refilled([(rows, begun)], lambda batch: stepper.step(None, batch, *how), [VOCAB]))
    found = jax.tree.map(lambda *each: np.stack(each), *map(found.get, STARTS))
    order = np.lexsort((-found.log_prob_BxN / found.length_BxN, ~found.finished_BxN))
    return jax.tree.map(lambda array: array[STARTS[:, None], order], found)


def sampled(next_logits, first, sampling):
    decoder = copying_decoder(None, lambda _, *arguments: next_logits(*arguments))
    return sample(SEARCH, partial(decoder.advance, None), first, keys(len(first[0])), sampling)


def keys(count):
    return jax.random.split(jax.random.key(0), count)


def plain_beam_search(start, beams):
    kept = [(0.0, [])]
    for step in range(STEPS):
        grown = [(total, tokens) for total, tokens in kept if EOS in tokens]
        for total, tokens in kept:
            if EOS not in tokens:
                row = log_softmax(TABLE[tuple([0, start, *tokens][-2:])])
                grown += [(total + row[t], [*tokens, t]) for t in range(1 if step else 2, VOCAB)]
        kept = sorted(grown, reverse=True)[:beams]
    return sorted(kept, key=lambda one: (EOS not in one[1], -one[0] / len(one[1])))


def assert_equals_plain_search(outputs, beams):
    for start in STARTS:
        for i, (total, tokens) in enumerate(plain_beam_search(start, beams)):
            got, length, *log_probs, finished = (x[start, i] for x in jax.device_get(outputs))
            assert (got[:length].tolist(), finished) == (tokens, EOS in tokens)
            assert log_probs == pytest.approx([total, total], abs=1e-5)


@pytest.mark.parametrize("beams", [1, 3, 8])
def test_beam_search_equals_a_plain_one(beams):
    assert_equals_plain_search(beam_search(beams), beams)


@pytest.mark.parametrize("greedy", [Sampling(0.0), Sampling(top_k=1), Sampling(top_p=1e-6)])
def test_greedy_decoding_takes_the_likeliest_token(greedy):
    assert_equals_plain_search(sampled(next_logits, (FIRST_LOGITS, STARTS), greedy), 1)


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        (Sampling(), [1, 4, 2, 3]),
        (Sampling(0.5), [1, 16, 4, 9]),
        (Sampling(top_k=3), [0, 4, 2, 3]),
        (Sampling(top_k=99), [1, 4, 2, 3]),
        (Sampling(top_p=0.6), [0, 4, 0, 3]),
        (Sampling(0.5, top_p=0.54, top_k=3), [0, 1, 0, 0]),
    ],
)
def test_tokens_come_as_often_as_they_should(sampling, weights):
    log_probs = jnp.log(jnp.array([0.1, 0.4, 0.2, 0.3]))
    drawn = jax.jit(draw)(jnp.tile(log_probs, (20_000, 1)), keys(20_000), sampling)
    shares, expected = np.bincount(drawn, minlength=4) / 20_000, np.divide(weights, sum(weights))
    np.testing.assert_allclose(shares, expected, atol=0.012)
    assert not shares[expected == 0].any()


def test_each_step_draws_new_randomness():
    flat = np.zeros((500, VOCAB), np.float32)
    outputs = sampled(lambda cache, token, step: (flat, cache), (flat, ()), Sampling())
    tokens = np.array(outputs.tokens_BxNxT[:, 0])
    assert np.mean(tokens[:, 0] == tokens[:, 1]) == pytest.approx(1 / 5, abs=0.06)
    assert BANNED not in tokens[:, :2] and EOS not in tokens[:, 0]


@pytest.mark.parametrize("beams", [0, 2])
def test_the_loop_stops_when_every_row_has_ended(beams):
    calls = []

    def ends_at_once(cache, token, step):
        jax.debug.callback(calls.append, step)
        return jnp.zeros((len(token), VOCAB)).at[:, EOS].set(50.0), cache

    beam_search(beams, ends_at_once, Search(100, EOS, ()))
    jax.effects_barrier()
    assert len(calls) == 1


@pytest.mark.parametrize("k", [17, 40])
def test_the_top_k_in_passes_is_that_of_a_sort_with_ties_and_impossible_tokens(k):
    scores = np.random.default_rng(0).integers(0, 30, (5, 60)).astype(np.float32)
    scores[0, 10:] = -np.inf
    found, places = top_k_in_passes(scores, k)
    np.testing.assert_array_equal(places, np.argsort(-scores, kind="stable")[:, :k])
    np.testing.assert_array_equal(found, -np.sort(-scores)[:, :k])


@pytest.mark.parametrize("p", [1e-6, 0.3, 0.9])
def test_the_nucleus_is_that_of_a_sort(p):
    probs = np.random.default_rng(0).dirichlet(np.full(200, 0.3), 20).astype(np.float32)
    likelier = (probs[:, None, :] * (probs[:, None, :] > probs[:, :, None])).sum(axis=2)
    np.testing.assert_array_equal(in_nucleus(jnp.asarray(probs), p), likelier < p)
