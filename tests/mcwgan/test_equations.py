import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from pg_jax.mcwgan import equations

REAL, GENERATED = np.random.default_rng(0).standard_normal((2, 3, 4, 5), np.float32)
WEIGHTS = np.random.default_rng(1).standard_normal((4, 5), np.float32)
MIX = np.array([0.0, 0.3, 1.0], np.float32)


def penalty(score):
    return equations.gradient_penalty(lambda h: score(h).sum(axis=(1, 2)), REAL, GENERATED, MIX)[0]


def test_the_penalty_has_its_closed_form_for_linear_and_quadratic_critics():
    linear = (np.linalg.norm(WEIGHTS) - 1) ** 2
    np.testing.assert_allclose(penalty(lambda h: h * WEIGHTS), [linear] * 3, rtol=1e-5)
    mixed = [GENERATED[0], 0.3 * REAL[1] + 0.7 * GENERATED[1], REAL[2]]
    quadratic = [(np.linalg.norm(h) - 1) ** 2 for h in mixed]
    np.testing.assert_allclose(penalty(lambda h: h**2 / 2), quadratic, rtol=1e-5)


def test_the_penaltys_gradient_matches_finite_differences():
    check_grads(lambda w: penalty(lambda h: jnp.tanh(h * w)), (WEIGHTS,), 1, ["rev"], eps=1e-2)


def test_the_penalty_is_finite_where_the_critic_is_flat():
    value, gradient = jax.value_and_grad(lambda w: penalty(lambda h: h * w).mean())(0 * WEIGHTS)
    assert value == pytest.approx(1, abs=1e-4) and np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("distances", "expected"),
    [
        ([2, 2.5, 5], 0.6 * 2 + 0.4 / 2 * (0.5 + 0)),
        ([2, 1, 2], 0.6 * 2 + 0.4 / 2 * (2 + 1)),
        ([2, 2.25], 0.6 * 2 + 0.4 * 0.75),
    ],
)
def test_equations_4_and_5_by_hand(distances, expected):
    assert equations.generator_loss(jnp.array(distances), 1.0, 0.4) == pytest.approx(expected)


def test_equations_7_and_8_by_hand():
    distances = equations.wasserstein(jnp.array([[4, 6], [1, 1]]), jnp.array([[1, 3], [2, 4]]))
    assert distances.tolist() == [3, -2]
    penalties = jnp.array([[0.1, 0.3], [0.0, 1.0]])
    assert equations.critic_loss(distances, penalties, 10) == pytest.approx((-3 + 2) + (2 + 5))


@pytest.mark.parametrize("temperature", [0.05, 2.0])
def test_gumbel_samples_have_the_models_frequencies(temperature):
    probs, keys = np.array([0.1, 0.6, 0.3]), jax.random.split(jax.random.key(0), 20_000)
    soft, hard = (
        jax.vmap(lambda k, s=s: equations.gumbel_softmax(np.log(probs) + 3, k, temperature, s))(
            keys
        )
        for s in (False, True)
    )
    np.testing.assert_array_equal(hard, np.eye(3)[soft.argmax(axis=1)])
    np.testing.assert_allclose(hard.mean(axis=0), probs, atol=0.012)
    np.testing.assert_allclose(soft.sum(axis=1), 1, rtol=1e-5)
    assert (soft.max(axis=1).mean() > 0.95) == (temperature < 1)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("peak", [0, 4])
def test_a_samples_gradient_is_that_of_equation_6_even_where_it_is_nearly_one_hot(dtype, peak):
    logits, key = jnp.array([peak, 0, -1], dtype), jax.random.key(0)
    noise, values = jax.random.gumbel(key, (3,)), jnp.array([3.0, 1.0, 2.0])
    ours = jax.grad(lambda x: equations.gumbel_softmax(x, key, 0.5, False) @ values)(logits)
    plain = jax.grad(lambda x: jax.nn.softmax((x + noise) / 0.5) @ values)(logits.astype(float))
    np.testing.assert_allclose(ours.astype(float), plain, rtol=0.02)


def test_argmax_takes_the_first_of_equals():
    x = np.random.default_rng(0).integers(-9, 0, (50, 7))
    np.testing.assert_array_equal(equations.argmax(x), x.argmax(axis=1))


def test_straight_through_samples_have_the_soft_gradient():
    jacobian = jax.jacobian(equations.gumbel_softmax)
    soft, hard = (jacobian(jnp.arange(3.0), jax.random.key(0), 2.0, s) for s in (False, True))
    assert np.abs(soft).max() > 0.01
    np.testing.assert_allclose(hard, soft)
