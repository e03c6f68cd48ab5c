"""Rematerialisation changes what a step keeps, and nothing that it computes."""

import jax
import numpy as np
import pytest
from jax._src.ad_checkpoint import saved_residuals

from pg_jax import config
from pg_jax.lm.model import LanguageModel
from pg_jax.mcwgan.gan import Gan
from tests.helpers import make_pairs, randomised, toy_tokenizer

PAIRS = make_pairs([([400 + i, 410, 411], 0, [420, 421 + i], 0) for i in range(8)], 12)
KEY = jax.random.key(0)


def lm_loss(settings):
    lm = LanguageModel(config.load("lm:tiny", settings | {"model.dropout": "0.3"}), toy_tokenizer())
    row = lm.layout.rows(PAIRS, 12)
    return lambda key: lm.init(key).params, lambda params: lm.loss(params, row, KEY)[0]


def gan_loss(settings):
    gan = Gan(config.load("mcwgan:tiny", settings | {"critic.blocks": "1"}), toy_tokenizer())

    def loss(params):
        losses = gan.adversarial_losses(params, [PAIRS] * 2, jax.random.split(KEY, 8), 0.5)
        return sum(part.sum() for part in losses[:3])

    return gan.init, loss


@pytest.mark.parametrize("build", [lm_loss, pytest.param(gan_loss, marks=pytest.mark.slow)])
def test_the_gradient_is_the_same_from_fewer_saved_values(build):
    (init, plain), (_, remat) = (
        build({"train.remat": flag, "train.precision": "float32"}) for flag in "01"
    )
    params = randomised(jax.jit(init)(KEY), 0.05)
    ours, theirs = (jax.tree.leaves(jax.jit(jax.grad(loss))(params)) for loss in (remat, plain))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max() + 1e-6)
    kept = [sum(a.size for a, _ in saved_residuals(loss, params)) for loss in (remat, plain)]
    assert kept[0] < 0.7 * kept[1]
