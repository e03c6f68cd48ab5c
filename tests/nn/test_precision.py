import jax
import numpy as np
import pytest

from pg_jax.nn.precision import matmul


def test_bfloat16_products_and_gradients_are_close_to_exact_and_not_equal():
    rng = np.random.default_rng(0)
    x, w, g = (rng.standard_normal(shape, np.float32) for shape in [(3, 5, 16), (16, 7), (3, 5, 7)])
    y, pull_back = jax.vjp(lambda x, w: matmul(x, w, bfloat16=True), x, w)
    exact = x @ w, g @ w.T, np.einsum("bld,blf->df", x, g)
    for got, expected in zip((y, *pull_back(g)), exact, strict=True):
        assert got.dtype == np.float32
        assert 1e-4 < np.linalg.norm(got - expected) / np.linalg.norm(expected) < 1e-2


@pytest.mark.parametrize("outputs", [3, 9])
def test_float32_gradients_are_exact_whichever_operand_is_transposed(outputs):
    rng = np.random.default_rng(0)
    x, w, g = (rng.standard_normal(s, np.float32) for s in [(4, 6), (6, outputs), (4, outputs)])
    for got, expected in zip(jax.vjp(matmul, x, w)[1](g), (g @ w.T, x.T @ g), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
