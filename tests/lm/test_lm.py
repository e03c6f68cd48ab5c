import functools
from unittest import mock

import jax
import numpy as np
import pytest

from pg_jax import methods
from pg_jax.lm.model import LanguageModel
from tests.helpers import (
    PAPER_STYLE,
    first_logits,
    make_pairs,
    next_logits,
    randomised,
    tiny_config,
    toy_tokenizer,
)
from tests.lm import lm_reference

ROWS = [
    ([300, 301, 302, 303, 304], 1, [310, 311], 3),
    ([320], 2, [321, 322, 323, 324], 1),
    ([330, 331], 1, [332], 1),
]
FILLER = ([], 0, [], 0)
RECIPES = {
    "paper": PAPER_STYLE,
    "half weight, no language embedding": PAPER_STYLE
    | {"loss.source_weight": 0.5, "model.language_width": 0},
    "small, shared keys": {"model.kv_heads": 2},
}


def build(overrides):
    config = tiny_config({"train.row_multiple": 2} | overrides)
    method = methods.build(config, toy_tokenizer())
    state = jax.jit(method.init)(jax.random.key(0))
    return config, method, state._replace(params=randomised(state.params))


@pytest.fixture(scope="module", params=RECIPES)
def recipe(request):
    config, method, state = build(RECIPES[request.param])
    return config, method, state.params


def test_the_loss_is_equation_3_with_equations_2_and_5(recipe):
    config, method, params = recipe
    source, target = np.transpose(
        [lm_reference.sums(params, config.model, toy_tokenizer(), row) for row in ROWS]
    )
    pairs, weight = make_pairs([*ROWS, FILLER], 11), config.loss.source_weight
    metrics = jax.jit(method.stages[-1].evaluate)(params, pairs)
    expected = -(weight * source.sum() + target.sum()) / (weight * 8 + 10)
    assert metrics["loss"].compute() == pytest.approx(expected, rel=1e-5)
    assert metrics["target_loss/fr"].compute() == pytest.approx(-target[0] / 3, rel=1e-5)
    assert metrics["target_loss/en"].compute() == pytest.approx(-target[1:].sum() / 7, rel=1e-5)
    assert metrics["target_loss/de"].count == 0
    np.testing.assert_allclose(jax.jit(method.log_prob)(params, pairs)[:3], target, rtol=1e-5)


@pytest.mark.parametrize("style", [PAPER_STYLE, {}])
def test_the_monolingual_loss_is_equation_1(style):
    config, method, state = build(style | {"train.monolingual_steps": 1})
    rows = [([], 1, [300, 301, 302], 1), ([], 2, [303], 2)]
    sums = [lm_reference.sums(state.params, config.model, toy_tokenizer(), r, False) for r in rows]
    metrics = jax.jit(method.stages[0].evaluate)(state.params, make_pairs(rows, 6))
    assert metrics["loss"].compute() == pytest.approx(-np.sum(sums) / 6, rel=1e-5)


def test_cached_decoding_equals_uncached(recipe):
    config, method, params = recipe
    tokenizer, written = toy_tokenizer(), np.arange(400, 412).reshape(3, 4)
    sources = make_pairs([(source, a, [], b) for source, a, _, b in ROWS], 8)
    keys = jax.random.split(jax.random.key(0), (len(sources.source_BxS), 1))
    logits, cache = jax.jit(first_logits, static_argnums=(0, 4))(
        method.decoder, params, sources, keys, 4
    )
    cached, advance = [logits], jax.jit(functools.partial(next_logits, method.decoder))
    for step in range(4):
        logits, cache = advance(params, cache, written[:, step], step)
        cached.append(logits)
    for i, (source, a, _, b) in enumerate(ROWS):
        prompt = tokenizer.opening(tokenizer.languages[a]) + source
        prompt += tokenizer.turn(tokenizer.languages[b])
        uncached = lm_reference.log_probs(
            params, config.model, [*prompt, *written[i]], len(prompt), a, b
        )
        np.testing.assert_allclose(
            jax.nn.log_softmax(np.array(cached)[:, i]), uncached[-5:], atol=1e-4
        )


@functools.cache
def one_step(accumulate=1, precision="float32", dropout=0.0, key=0, fused=False):
    changes = {
        "train.accumulate": accumulate,
        "train.precision": precision,
        "model.dropout": dropout,
        "train.fused_attention": fused,
    }
    _, method, state = build(PAPER_STYLE | changes)
    pairs = make_pairs([*ROWS, ROWS[0]], 11)
    new, metrics = jax.jit(method.stages[-1].step)(state, pairs, jax.random.key(key))
    first_moments = jax.tree.leaves(new.optimizer[1][0].mu)  # A multiple of the clipped gradient.
    return np.concatenate([m.ravel() for m in first_moments]), jax.device_get(metrics), state.params


def calls_in_a_step(owner, name, changes):
    """The arguments of each call of a function, while a training step is traced."""
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        settings = tiny_config({"train.row_multiple": 2} | PAPER_STYLE | changes)
        method, key = methods.build(settings, toy_tokenizer()), jax.random.key(0)
        state, pairs = method.state_shapes, make_pairs([*ROWS, ROWS[0]], 11)
        spy.reset_mock()
        jax.eval_shape(method.stages[-1].step, state, pairs, key)
    return [call.args for call in spy.call_args_list]


def test_accumulation_reads_a_part_of_the_rows_at_a_time():
    calls = calls_in_a_step(LanguageModel, "loss", {"train.accumulate": 2})
    assert {len(row.inputs_BxL) for *_, row, _key in calls} == {2}


def test_accumulation_equals_one_large_batch():
    (whole, whole_metrics, _), (parts, parts_metrics, _) = one_step(), one_step(accumulate=2)
    np.testing.assert_allclose(parts, whole, atol=1e-7)
    for name in ("loss", "gradient_norm", "tokens"):
        assert parts_metrics[name].compute() == pytest.approx(whole_metrics[name].compute(), 1e-5)


def test_bfloat16_gives_nearly_the_same_gradient():
    exact, rounded = one_step()[0], one_step(precision="bfloat16")[0]
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.03


@pytest.mark.parametrize("fused", [False, True])
def test_jaxs_fused_attention_is_taken_only_when_asked(fused):
    changes = {"train.fused_attention": fused}
    assert bool(calls_in_a_step(jax.nn, "dot_product_attention", changes)) == fused


def test_fused_attention_gives_the_same_gradient():
    np.testing.assert_allclose(one_step(fused=True)[0], one_step()[0], atol=1e-7)


def test_dropout_follows_the_key():
    assert one_step(dropout=0.3)[1]["loss"].total != one_step(dropout=0.3, key=1)[1]["loss"].total


def test_tokens_and_flops_count_real_tokens_and_multiplied_weights():
    _, metrics, params = one_step()
    kernels = [a.size for path, a in jax.tree.leaves_with_path(params) if path[-1].key == "kernel"]
    weights = sum(kernels) + params["token_embedding"].size + params["language_output"].size
    assert metrics["tokens"].total == 11 + 9 + 7 + 11
    assert metrics["flops"].total == pytest.approx(
        38 * 6 * weights + 12 * 2 * 32 * (11**2 + 9**2 + 7**2 + 11**2)
    )
