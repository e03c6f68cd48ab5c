from functools import partial

import jax
import numpy as np
import optax
import pytest

from pg_jax import UserError
from pg_jax.method import State, average
from pg_jax.nn import optimization
from pg_jax.nn.muon import muon
from pg_jax.nn.stacking import stack, unstack
from tests.helpers import tiny_config


def settings(**values):
    return tiny_config({f"optimizer.{key}": value for key, value in values.items()}).optimizer


@pytest.mark.parametrize(
    ("decay", "expected"),
    [("linear", [1, 0.75, 0.5, 0.25]), ("cosine", [1, 0.8536, 0.5, 0.1464]), ("constant", [1] * 4)],
)
def test_each_stage_warms_up_and_decays(decay, expected):
    rate = optimization.schedule(settings(learning_rate=1, warmup_steps=3, decay=decay), [7, 7])
    np.testing.assert_allclose(
        [rate(k) for k in range(14)], [0.25, 0.5, 0.75, *expected] * 2, atol=1e-4
    )


def test_a_stage_of_one_step_still_learns():
    assert optimization.schedule(settings(learning_rate=1), [1])(0) == 1


def test_gradients_are_clipped_before_adam_sees_them():
    optimizer = optimization.transformation(
        settings(name="adamw", clip_norm=1, b1=0.9), lambda _: 1.0
    )
    params = {"bias": np.zeros(2, np.float32)}
    _, state = optimizer.update({"bias": np.float32([30, 40])}, optimizer.init(params), params)
    np.testing.assert_allclose(state[1][0].mu["bias"], [0.06, 0.08], rtol=1e-5)


def test_a_step_reports_its_norms_and_its_own_learning_rate():
    """The gradient is (30, 40), clipped to (6, 8). The rates are 0.5 and then 0.25."""
    given = settings(name="sgd", learning_rate=0.5, warmup_steps=0, weight_decay=0, clip_norm=10)
    optimizer, params = optimization.Optimizer(given, [2]), {"w": np.float32([8, 16])}

    def loss(params, batch, key):
        return params["w"] @ batch, {"loss": average(0)}

    step = partial(optimizer.train_step, loss, batch=np.float32([30, 40]), key=None, parts=1)
    state, first = step(State(np.int32(0), params, optimizer.init(params)))
    norms = [first[f"{name}_norm"].compute() for name in ("gradient", "update", "weight")]
    assert norms == pytest.approx([50, 5, 13])
    assert first["learning_rate"].merge(step(state)[1]["learning_rate"]).compute() == 0.25


def test_muon_evens_out_kernels_and_leaves_embeddings_to_adam():
    optimizer = optimization.transformation(settings(name="muon", weight_decay=0), lambda _: 1.0)
    gradient = np.random.default_rng(0).standard_normal((8, 8), np.float32) + 1
    tree = {"kernel": gradient, "embedding": gradient}
    updates, _ = jax.jit(optimizer.update)(tree, optimizer.init(tree), tree)
    assert np.linalg.cond(updates["kernel"]) < 2 < 10 < np.linalg.cond(gradient)
    np.testing.assert_allclose(updates["embedding"], -np.sign(gradient), atol=1e-3)


def layers():
    rng = np.random.default_rng(0)
    shapes = {"up": (12, 8), "down": (8, 12), "square": (8, 8)}
    block = {name: {"kernel": shape, "bias": shape[:1]} for name, shape in shapes.items()}
    tree = {"block_0": block, "block_1": block, "embedding": (5, 8)}
    return jax.tree.map(
        lambda shape: rng.standard_normal(shape, np.float32),
        tree,
        is_leaf=lambda x: type(x) is tuple,
    )


def three_updates(optimizer, params):
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for power in (1, 2, 3):
        updates, state = update(jax.tree.map(lambda x, n=power: x**n, params), state, params)
    return updates, state


def test_muon_has_the_updates_and_the_state_of_optaxs():
    params = jax.tree.map(lambda x: x if x.ndim == 2 else None, layers())
    ours = three_updates(muon(lambda _: 0.5, 0.1, bfloat16=False), params)
    theirs = optax.contrib.muon(lambda _: 0.5, weight_decay=0.1, consistent_rms=0.2)
    jax.tree.map(
        partial(np.testing.assert_allclose, atol=1e-4), ours, three_updates(theirs, params)
    )
    rounded, _ = three_updates(muon(lambda _: 0.5, 0.1, bfloat16=True), params)
    jax.tree.map(partial(np.testing.assert_allclose, atol=0.04), rounded, ours[0])


@pytest.mark.parametrize("name", ["adamw", "muon", "lamb"])
def test_stacked_layers_move_as_they_would_apart(name):
    optimizer = optimization.transformation(settings(name=name, weight_decay=0.5), lambda _: 1.0)
    apart, stacked = (three_updates(optimizer, tree) for tree in (layers(), stack(layers())))
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-4), unstack(stacked), apart)


def test_any_optimiser_of_optax_takes_its_options():
    chosen = settings(name="sgd", weight_decay=0, clip_norm=0, options="momentum=0.5,nesterov=true")
    ours, _ = three_updates(optimization.transformation(chosen, lambda _: 0.1), layers())
    theirs, _ = three_updates(optax.sgd(0.1, 0.5, nesterov=True), layers())
    jax.tree.map(np.testing.assert_allclose, ours, theirs)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"name": "sgd"}, "no weight_decay"),
        ({"options": "epss=1"}, "epss"),
        ({"options": "eps"}, "eps"),
    ],
)
def test_a_setting_that_an_optimiser_would_not_use_is_refused(values, message):
    with pytest.raises(UserError, match=message):
        optimization.transformation(settings(**values), lambda _: 0.1)
