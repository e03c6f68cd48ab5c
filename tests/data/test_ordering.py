import numpy as np
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from pg_jax.data.ordering import RowRandom, interleave, shuffle


def epoch(number, size, key=0):
    return shuffle(number * size + np.arange(size), np.full(size, size), np.full(size, key))


@given(st.integers(1, 700), st.integers(0, 10**9), st.integers(0, 2**62))
def test_an_epoch_holds_every_item_once(size, number, key):
    assert sorted(epoch(number, size, key)) == list(range(size))


def test_epochs_and_keys_give_unrelated_orders():
    orders = [np.arange(5000), epoch(0, 5000), epoch(1, 5000), epoch(0, 5000, key=1)]
    assert np.abs(np.corrcoef(orders) - np.eye(4)).max() < 0.06


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=8), st.sampled_from([0, 10**12]))
def test_sources_get_their_share_and_count_their_turns(weights, start):
    sources, turns = interleave(start + np.arange(1000), np.array(weights))
    assert sources.min() >= 0
    for source, weight in enumerate(weights):
        own = turns[sources == source]
        assert abs(len(own) - 1000 * weight / sum(weights)) <= len(weights)
        assert (np.diff(own) == 1).all()
        assert start or not len(own) or own[0] == 0


def test_a_rows_random_numbers_are_uniform_and_depend_on_no_other_row():
    rng = RowRandom([3, 7], np.arange(500))
    draws = [rng.random((500, 40)), rng.random((500, 40))]
    draws.append(RowRandom([3, 8], np.arange(500)).random((500, 40)))
    np.testing.assert_array_equal(
        RowRandom([3, 7], np.array([9])).random((1, 5)), draws[0][9:10, :5]
    )
    assert scipy.stats.kstest(draws[0].ravel(), "uniform").pvalue > 0.01
    shifted = [np.roll(draws[0], 1, axis) for axis in (0, 1)]
    assert np.abs(np.corrcoef([d.ravel() for d in draws + shifted]) - np.eye(5)).max() < 0.03
