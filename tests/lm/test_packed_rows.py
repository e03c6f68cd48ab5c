"""A pair in a packed row is read as if it were alone, by a loop over layers of any depth."""

import jax
import numpy as np
import pytest

from pg_jax.data.store import Pairs
from pg_jax.lm.decoding import Decoding
from pg_jax.lm.model import LanguageModel
from pg_jax.nn import scan
from pg_jax.nn.stacking import stack
from tests.helpers import PAPER_STYLE, make_pairs, randomised, tiny_config, toy_tokenizer
from tests.lm.test_lm import ROWS

KEY = jax.random.key(0)
GEMMA = {"model.blocks": "gemma3", "model.window": 3, "model.global_every": 2}
STYLES = {
    "paper": PAPER_STYLE,
    "visible source": {},
    "window": {"model.visible_source": False, "model.window": 3},
    "visible source, and a window in every other layer": GEMMA | {"model.window_rotary_base": 50},
    "fused": {"train.fused_attention": True, "model.window": 4},
}


def packed(pairs, width=30):
    """One row, with a slot to spare."""

    def side(sentences, languages):
        ids = [token for sentence in sentences for token in sentence]
        return ids + [0] * (width - len(ids)), [*map(len, sentences), 0], [*languages, 0]

    columns = list(zip(*pairs, strict=True))
    return Pairs(*(np.array([x], np.int32) for x in (*side(*columns[:2]), *side(*columns[2:]))))


def model(overrides):
    lm = LanguageModel(tiny_config(overrides), toy_tokenizer())
    return lm, randomised(jax.jit(lm.init)(KEY).params)


@pytest.mark.parametrize("style", STYLES)
def test_editing_one_pair_leaves_its_neighbours_logits_alone(style):
    lm, params = model(STYLES[style])

    @jax.jit
    def logits(pairs):
        row = lm.layout.rows(pairs, 30)
        features, output = lm.readout(params, lm.states(stack(params), row), row.language_BxL)
        return row.pair_BxL[0], features[0] @ output.T

    def of_each_pair(pairs):
        pair, found = map(np.array, logits(packed(pairs)))
        return [found[pair == i] for i in range(3)]

    before = of_each_pair(ROWS)
    after = of_each_pair([ROWS[0], ([340, 341, 342], 0, [343, 344], 2), ROWS[2]])
    for i in (0, 2):
        np.testing.assert_allclose(after[i], before[i], atol=1e-5)
    assert np.abs(after[1][-1] - before[1][-1]).max() > 0.1

    # `log_prob` reads one pair in a row, a layer at a time, and is tested against the equations.
    alone = Decoding(lm).log_prob(params, make_pairs(ROWS, 7))
    metrics = jax.jit(lm.stage("parallel", 1).evaluate)(params, packed(ROWS))
    together = sum(m.total for name, m in metrics.items() if name.startswith("target_loss"))
    assert float(together) == pytest.approx(-float(alone.sum()), rel=1e-5)


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-4), ("bfloat16", 0.05)])
def test_a_loop_gives_the_gradient_of_unrolled_layers(precision, error, monkeypatch):
    lm, params = model(GEMMA | {"train.precision": precision, "model.dropout": 0.2})
    row, found = lm.layout.rows(packed(ROWS), 30), []
    for most in (0, 2):
        monkeypatch.setattr(scan, "_MOST_UNROLLED", {"cpu": most})
        gradient = jax.jit(jax.grad(lambda params: lm.loss(params, row, KEY)[0]))(params)
        found.append(np.concatenate([x.ravel() for x in jax.tree.leaves(gradient)]))
    assert np.linalg.norm(found[0] - found[1]) < error * np.linalg.norm(found[1])


def test_a_deep_models_step_is_no_longer_than_a_shallow_ones():
    def lines(layers):
        lm = LanguageModel(tiny_config({"model.layers": layers}), toy_tokenizer())
        state, stage = jax.eval_shape(lambda: stack(lm.init(KEY))), lm.stage("parallel", 1)
        return jax.jit(stage.step).lower(state, stage.largest_batch, KEY).as_text().count("\n")

    assert lines(28) == lines(14)


def test_bfloat16_keeps_attention_accurate_where_keys_have_large_biases():
    found = []
    for precision in ("float32", "bfloat16"):
        lm, params = model(
            {"model.blocks": "qwen2", "model.layers": 1, "train.precision": precision}
        )
        for name, size in {"key": 130, "query": 30}.items():  # As in Qwen2.5, on slow features.
            own = params["block_0"]["attention"][name]
            own["bias"] = own["bias"].at[3::4].add(size)
        params["block_0"]["attention"]["key"]["kernel"] /= 20
        row = lm.layout.rows(packed(ROWS), 30)
        found.append(np.float32(lm.states(stack(params), row)))
    assert np.linalg.norm(found[1] - found[0]) < 0.03 * np.linalg.norm(found[0])
