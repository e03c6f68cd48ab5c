import jax
import numpy as np
from flax import linen as nn

from pg_jax.mcwgan.critic import Conv3x3, Critic, InteractionMap, max_pool
from tests.helpers import randomised


def test_the_factorised_map_equals_equation_9_and_a_convolution():
    source, candidate = np.random.default_rng(0).normal(size=(2, 1, 4, 3))
    module = InteractionMap(5)
    params = randomised(module.init(jax.random.key(0), source, candidate))
    plain = [[np.concatenate([x, h, abs(x - h), x * h]) for h in candidate[0]] for x in source[0]]
    expected = np.array(plain) @ params["params"]["kernel"] + params["params"]["bias"]
    np.testing.assert_allclose(module.apply(params, source, candidate)[0], expected, atol=1e-5)


def test_one_product_equals_a_convolution_to_the_second_derivative():
    x = np.random.default_rng(0).normal(size=(2, 5, 5, 7)).astype(np.float32)
    params = randomised(Conv3x3(3).init(jax.random.key(0), x))

    def results(module):
        def penalty(params):
            return (jax.grad(lambda x: nn.tanh(module.apply(params, x)).sum())(x) ** 2).sum()

        return jax.tree.leaves(
            jax.jit(lambda p: (module.apply(p, x), jax.grad(penalty)(p)))(params)
        )

    for ours, plain in zip(results(Conv3x3(3)), results(nn.Conv(3, (3, 3))), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)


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
