from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from pg_jax.mcwgan import equations
from pg_jax.mcwgan.critic import Critic, InteractionMap, dense_block, max_pool
from tests.helpers import randomised


def test_the_factorised_map_equals_equation_9_and_a_convolution():
    source, candidate = np.random.default_rng(0).normal(size=(2, 1, 4, 3))
    module = InteractionMap(5)
    params = randomised(module.init(jax.random.key(0), source, candidate))
    plain = [[np.concatenate([x, h, abs(x - h), x * h]) for h in candidate[0]] for x in source[0]]
    expected = np.array(plain) @ params["params"]["kernel"] + params["params"]["bias"]
    np.testing.assert_allclose(module.apply(params, source, candidate)[0], expected, atol=1e-5)


def test_a_dense_block_equals_one_convolution_a_layer_to_the_second_derivative():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 5, 5, 7), np.float32)
    filters = [
        (rng.standard_normal((3, 3, inputs, 3), np.float32) / 8, rng.standard_normal(3, np.float32))
        for inputs in (7, 10, 13)
    ]

    def layer_by_layer(filters, x):
        for kernel, bias in filters:
            grown = nn.Conv(3, (3, 3)).apply({"params": {"kernel": kernel, "bias": bias}}, x)
            x = jnp.concatenate([x, nn.leaky_relu(grown, 0.2)], axis=-1)
        return x

    def results(block):
        def penalty(filters):
            return (jax.grad(lambda x: nn.tanh(block(filters, x)).sum())(x) ** 2).sum()

        return jax.tree.leaves(jax.jit(lambda f: (block(f, x), jax.grad(penalty)(f)))(filters))

    for ours, plain in zip(results(dense_block), results(layer_by_layer), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-3)


def test_the_penalty_and_its_gradient_in_bfloat16_are_close_to_those_in_float32():
    rng = np.random.default_rng(0)
    real_BxTx1 = (np.arange(8) < rng.integers(4, 9, (3, 64, 1)))[..., None]
    sources, real, fake = np.tanh(rng.standard_normal((3, 64, 8, 32), np.float32)) * real_BxTx1
    mix, sizes = rng.random(64, np.float32), (1, 0.3, 2, 2, 12, 32)
    shapes = jax.eval_shape(Critic(*sizes).init, jax.random.key(0), sources, real)
    params = randomised(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), 0.12)

    def results(dtype):
        def penalty(params):
            score = partial(Critic(*sizes, dtype=dtype).apply, params, sources)
            penalties, norms = equations.gradient_penalty(score, real, fake, mix)
            return penalties.mean(), norms

        return jax.jit(jax.value_and_grad(penalty, has_aux=True))(params)

    ((penalty, norms), gradient), ((true_penalty, true_norms), true_gradient) = map(
        results, (jnp.bfloat16, jnp.float32)
    )
    error = optax.tree.norm(optax.tree.sub(gradient, true_gradient))
    assert 0.9 < true_norms.mean() < 1.2  # As in training, and where the penalty is most delicate.
    assert {x.dtype for x in jax.tree.leaves((norms, gradient))} == {np.dtype("float32")}
    np.testing.assert_allclose(norms.mean(), true_norms.mean(), rtol=0.01)
    np.testing.assert_allclose(penalty, true_penalty, atol=0.003)
    assert 0 < error < 0.08 * optax.tree.norm(true_gradient)


def test_pooling_equals_a_2x2_window():
    x = np.random.default_rng(0).normal(size=(2, 5, 5, 3)).astype(np.float32)
    expected = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    np.testing.assert_array_equal(max_pool(x), expected)


def test_the_papers_sizes_give_the_densenet_of_gong_et_al():
    states = np.zeros((1, 20, 512), np.float32)
    critic = Critic(2, 0.3, 3, 8, 20, 256)
    params = jax.eval_shape(critic.init, jax.random.key(0), states, states)["params"]
    names = ["interaction", "transition_0", "transition_1", "transition_2", "mlp"]
    shapes = [params[name]["kernel"].shape for name in names]
    assert shapes == [(2048, 614), (774, 387), (547, 273), (433, 216), (864, 256)]
