import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pg_jax.nn.cross_entropy import weighted_cross_entropy


@pytest.mark.parametrize("weighted_share", [0.4, 1.0, 0.0])
@pytest.mark.parametrize(("bfloat16", "error"), [(False, 1e-5), (True, 2e-2)])
def test_chunked_loss_and_gradient_equal_the_plain_ones(weighted_share, bfloat16, error):
    rng = np.random.default_rng(0)
    features, output = rng.normal(size=(6, 7, 5)), rng.normal(size=(11, 5))
    labels = rng.integers(11, size=(6, 7))
    weights = rng.random((6, 7)) * (rng.random((6, 7)) < weighted_share)

    def plain(features, output):
        losses = -(jax.nn.log_softmax(features @ output.T) * jax.nn.one_hot(labels, 11)).sum(-1)
        return 3 * jnp.sum(weights * losses), weights * losses

    def chunked(features, output):
        total, losses = weighted_cross_entropy(features, output, labels, weights, bfloat16)
        return 3 * total, weights * losses

    got, expected = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(f, (0, 1), has_aux=True))(features, output))
        for f in (chunked, plain)
    )
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=error * np.abs(b).max())
