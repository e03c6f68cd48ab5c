"""A batch that is kept full gives what one plain batch gives, in fewer steps."""

import dataclasses

import jax
import numpy as np
import pytest

from pg_jax import methods
from pg_jax.decoding.batching import filled
from pg_jax.decoding.refilling import refilled
from pg_jax.decoding.sampling import Sampling, sample
from pg_jax.decoding.search import Search
from pg_jax.decoding.stepping import Prompts, Stepper
from tests.baselines.test_baselines import tiny
from tests.helpers import first_logits, make_pairs, randomised, toy_tokenizer

ROWS, SIZE, STEPS = 23, 4, 12


@pytest.mark.parametrize("name", ["lm", "nmt"])
def test_refilled_rows_equal_those_of_one_plain_batch(name):
    method = methods.build(tiny(name, model__layers=1), tokenizer := toy_tokenizer())
    params, calls = randomised(jax.jit(method.init)(jax.random.key(0)).params), []
    pairs = make_pairs([([400 + i] * (1 + i % 5), 0, [], 1) for i in range(ROWS)], 5)
    search, how = Search(STEPS, tokenizer.eos, ()), (None, Sampling(), 0)

    def advance(params, *arguments):
        logits, cache = method.decoder.advance(params, *arguments)
        return logits.at[..., tokenizer.eos].set(jax.nn.logsumexp(logits, -1) - 1.5), cache

    @jax.jit
    def in_one_loop():
        keys = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed)))(np.arange(ROWS))
        first = first_logits(method.decoder, params, pairs, keys[:, :1], STEPS)
        return sample(search, lambda *a: advance(params, *a), first, keys[:, 1], Sampling())

    decoder = dataclasses.replace(method.decoder, advance=advance, in_pieces=None)
    stepper = Stepper(decoder, search, jax.jit)

    def begun(rows):
        whole = np.array(filled(rows, SIZE))
        sources = stepper.decoder.read(params, jax.tree.map(lambda array: array[whole], pairs))
        return dict(enumerate(rows)), stepper.begin(params, Prompts(sources, whole, None), *how)

    def step(batch):
        calls.append(1)
        return stepper.step(params, batch, *how)

    plain = jax.device_get(in_one_loop())
    batches = [list(range(ROWS))[start : start + SIZE] for start in range(0, ROWS, SIZE)]
    found = list(refilled(map(begun, batches), step, [SIZE]))
    assert sorted(row for row, _ in found) == list(range(ROWS))
    for row, outputs in found:
        for ours, expected in zip(outputs, plain, strict=True):
            np.testing.assert_allclose(ours, expected[row], rtol=1e-5)
    assert 0 < plain.finished_BxN.sum() < ROWS
    assert len(calls) < 0.8 * sum(plain.length_BxN[rows].max() - 1 for rows in batches)
