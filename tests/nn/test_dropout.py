import jax
import numpy as np
import pytest

from pg_jax.nn.dropout import dropout


def test_dropout_keeps_the_mean_and_its_choices_are_unrelated():
    ones = np.ones((20, 50, 64), np.float32)
    first, second = (np.array(dropout(ones, 0.2, jax.random.key(seed))) for seed in (0, 1))
    assert set(first.ravel()) == {0, 1.25} and first.mean() == pytest.approx(1, abs=0.01)
    masks = [first, second, *(np.roll(first, 1, axis) for axis in range(3))]
    assert np.abs(np.corrcoef([mask.ravel() for mask in masks]) - np.eye(5)).max() < 0.02
