"""Whether a critic can tell held-out duplicates from pairs that are not."""

from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from pg_jax import Paraphraser
from pg_jax.data.examples import POSITIVE
from pg_jax.data.store import Pairs
from pg_jax.mcwgan.gan import Gan
from pg_jax.method import Params
from pg_jax.saved.workdir import Workdir
from studies.roc import area_under_curve


def critic_area(run: Path) -> float:
    """Output i learns to be high on real pairs of class i, so the difference is a classifier."""
    gan = Gan(Workdir(run).config(), Workdir(run).tokenizer())

    @jax.jit
    def margins(params: Params, pairs: Pairs) -> jax.Array:
        sides = (gan.autoencoded_states(params, side) for side in (pairs.source, pairs.target))
        scores_BxN = jax.numpy.asarray(gan.critic.apply({"params": params["critic"]}, *sides))
        return scores_BxN[:, 0] - scores_BxN[:, 1]

    params = Paraphraser.load(run).params
    return _area(run, lambda pairs: np.asarray(margins(params, pairs)))


def overlap_area(run: Path) -> float:
    """What counting words achieves: the share of a pair's words that both sides have."""

    def shares(pairs: Pairs) -> np.ndarray:
        sides = zip(pairs.source_BxS, pairs.target_BxT, strict=True)
        words = [(set(source) - {0}, set(target) - {0}) for source, target in sides]
        return np.array([len(a & b) / len(a | b) for a, b in words])

    return _area(run, shares)


def _area(run: Path, classifier: Callable[[Pairs], np.ndarray]) -> float:
    store, width = Workdir(run).stores()["validation"], Workdir(run).config().data.max_tokens
    duplicate_N = np.concatenate([[group.label == POSITIVE] * group.size for group in store.groups])
    return area_under_curve(classifier(store.read(np.arange(len(store)), width)), duplicate_N)
