import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pg_jax.mcwgan.scanning import scan_with_matrices

SHAPES = [(5, 3), (3, 5), (2, 5), (4, 2, 3)]  # Two matrices, the first carry, and the inputs.
ARRAYS = [np.random.default_rng(0).standard_normal(shape, np.float32) / 2 for shape in SHAPES]


def loss(scan, first, second, start, inputs):
    def step(times, carry, x):
        carry = jnp.tanh(times(jnp.sin(times(carry, first) + x), second))
        return carry, carry**2

    return jnp.sum(scan(step, [first, second], start, inputs) * jnp.arange(4)[:, None, None])


def plain(step, matrices, carry, inputs):
    return jax.lax.scan(lambda c, x: step(jnp.matmul, c, x), carry, inputs)[1]


def gradient(scan):
    return jax.value_and_grad(lambda arrays: loss(scan, *arrays))


@pytest.mark.parametrize("remat", [False, True])
def test_values_and_gradients_are_those_of_a_plain_scan(remat):
    ours = gradient(lambda *arguments: scan_with_matrices(*arguments, jnp.float32, remat))
    results = (jax.tree.leaves(jax.jit(f)(ARRAYS)) for f in (ours, gradient(plain)))
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_under_vmap_each_scan_has_its_own_gradient():
    def both(scan, stacked):
        return jax.vmap(lambda arrays: loss(scan, *arrays))(stacked).sum()

    stacked = [np.stack([array, array[::-1]]) for array in ARRAYS]
    ours = jax.grad(both, 1)(lambda *a: scan_with_matrices(*a, jnp.float32, False), stacked)
    for a, b in zip(ours, jax.grad(both, 1)(plain, stacked), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_no_loop_carries_the_gradient_of_a_matrix():
    def results_of_loops(scan):
        steps = jax.make_jaxpr(gradient(scan))(ARRAYS).eqns
        return {x.aval.shape for e in steps if e.primitive.name == "scan" for x in e.outvars}

    ours = results_of_loops(lambda *arguments: scan_with_matrices(*arguments, jnp.float32, False))
    matrices = {(5, 3), (3, 5), (8, 8)}  # The last is their shape once padded.
    assert results_of_loops(plain) & matrices and not ours & matrices
