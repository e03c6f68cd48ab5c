import jax
import numpy as np
import pytest

from pg_jax.nn import optimization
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


def test_muon_evens_out_kernels_and_leaves_embeddings_to_adam():
    optimizer = optimization.transformation(settings(name="muon", weight_decay=0), lambda _: 1.0)
    gradient = np.random.default_rng(0).standard_normal((8, 8), np.float32) + 1
    tree = {"kernel": gradient, "embedding": gradient}
    updates, _ = jax.jit(optimizer.update)(tree, optimizer.init(tree), tree)
    assert np.linalg.cond(updates["kernel"]) < 2 < 10 < np.linalg.cond(gradient)
    np.testing.assert_allclose(updates["embedding"], -np.sign(gradient), atol=1e-3)
