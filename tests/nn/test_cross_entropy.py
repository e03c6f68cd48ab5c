import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pg_jax.nn.cross_entropy import cross_entropy, weighted_cross_entropy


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


def test_label_smoothing_and_a_z_loss_have_the_gradients_of_their_definitions():
    rng = np.random.default_rng(0)
    arrays, labels = (
        (rng.normal(size=(6, 7, 5)), rng.normal(size=(11, 5))),
        rng.integers(11, size=(6, 7)),
    )

    def plain(features, output):
        logits, smoothed = features @ output.T, optax.smooth_labels(jax.nn.one_hot(labels, 11), 0.2)
        z_loss = 0.1 * jax.nn.logsumexp(logits, axis=-1) ** 2
        return jnp.sum(optax.softmax_cross_entropy(logits, smoothed) + z_loss)

    def token_loss(logits):
        return cross_entropy(logits, 0.2) + 0.1 * logits.log_total**2

    def chunked(*arrays):
        return weighted_cross_entropy(*arrays, labels, jnp.ones((6, 7)), False, token_loss)[0]

    found, expected = (jax.jit(jax.value_and_grad(f, (0, 1)))(*arrays) for f in (chunked, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)
