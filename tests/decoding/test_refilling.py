"""A batch that is kept full gives what one plain batch gives, in fewer steps."""

import jax
import numpy as np
import pytest

from pg_jax import methods
from pg_jax.decoding.batching import filled
from pg_jax.decoding.refilling import refilled
from pg_jax.decoding.sampling import Sampling, begin, extend, sample
from pg_jax.decoding.search import Search
from tests.baselines.test_baselines import tiny
from tests.helpers import first_logits, make_pairs, randomised, toy_tokenizer

ROWS, SIZE, STEPS = 23, 4, 12


@pytest.mark.parametrize("name", ["lm", "nmt"])
def test_refilled_rows_equal_those_of_one_plain_batch(name):
    method = methods.build(tiny(name, model__layers=1), tokenizer := toy_tokenizer())
    params, calls = randomised(jax.jit(method.init)(jax.random.key(0)).params), []
    pairs = make_pairs([([400 + i] * (1 + i % 5), 0, [], 1) for i in range(ROWS)], 5)
    keys = jax.random.split(jax.random.key(1), ROWS)

    def advance(*arguments):
        jax.debug.callback(lambda: calls.append(1))
        logits, cache = method.decoder.advance(params, *arguments)
        return logits.at[..., tokenizer.eos].set(jax.nn.logsumexp(logits, -1) - 1.5), cache

    search, how = Search(advance, STEPS, tokenizer.eos, ()), Sampling()

    def prefill(rows):
        own = jax.tree.map(lambda array: jax.numpy.asarray(array)[rows], pairs)
        return *first_logits(method.decoder, params, own, keys[rows, None], STEPS), keys[rows]

    plain = jax.device_get(jax.jit(lambda: sample(search, *prefill(np.arange(ROWS)), how))())
    calls.clear()
    first = jax.jit(lambda rows: begin(search, *prefill(rows), how))
    batches = [list(range(ROWS))[start : start + SIZE] for start in range(0, ROWS, SIZE)]
    found = list(
        refilled(
            ((dict(enumerate(rows)), first(np.array(filled(rows, SIZE)))) for rows in batches),
            jax.jit(lambda samples, until: extend(search, samples, how, until)),
            [SIZE],
        )
    )
    assert sorted(row for row, _ in found) == list(range(ROWS))
    for row, outputs in found:
        for ours, expected in zip(outputs, plain, strict=True):
            np.testing.assert_allclose(ours, expected[row], rtol=1e-5)
    assert 0 < plain.finished_BxN.sum() < ROWS
    assert len(calls) < 0.8 * sum(plain.length_BxN[rows].max() - 1 for rows in batches)
