import numpy as np
import pytest

from pg_jax.data import noise
from pg_jax.data.store import Sentences

ROWS, LENGTH, WIDTH = 2000, 20, 40
CLEAN = list(range(1, LENGTH + 1))


def corrupt(function, *settings, length=LENGTH):
    tokens = np.tile(np.pad(CLEAN[:length], (0, WIDTH - length)), (ROWS, 1))
    before = tokens.copy()
    clean = Sentences(tokens, np.full(ROWS, length))
    noisy, lengths = function(clean, *settings, np.random.default_rng(0))
    assert (tokens == before).all()
    assert not noisy[np.arange(WIDTH) >= lengths[:, None]].any()
    return [row[:n].tolist() for row, n in zip(noisy, lengths, strict=True)]


def up_to(limit):
    return lambda length, wanted: np.minimum(wanted, limit - length)


def test_deletion_drops_its_share_and_keeps_the_order():
    rows = corrupt(noise.delete, 0.1)
    assert all(row == sorted(set(row) & set(CLEAN)) for row in rows)
    assert np.mean([len(row) for row in rows]) == pytest.approx(18, abs=0.1)


def test_deletion_never_empties_a_source():
    assert all(row == [1] for row in corrupt(noise.delete, 0.9, length=1))


def test_insertion_adds_its_share_and_loses_nothing():
    rows = corrupt(noise.insert, 0.1, np.array([98, 99]), up_to(WIDTH))
    assert all([token for token in row if token < 98] == CLEAN for row in rows)
    assert np.mean([len(row) for row in rows]) == pytest.approx(22, abs=0.1)


def test_insertion_stops_at_the_rows_room():
    rows = corrupt(noise.insert, 1.0, np.array([99]), up_to(23))
    assert all(len(row) == 23 and row[-1] == LENGTH for row in rows)


@pytest.mark.parametrize("rate", [0.01, 0.9])
def test_reordering_swaps_pairs_within_the_distance(rate):
    rows = np.array(corrupt(noise.reorder, rate, 5)) - 1
    assert (np.take_along_axis(rows, rows, axis=1) == np.arange(LENGTH)).all()  # Its own inverse.
    assert set(np.abs(rows - np.arange(LENGTH)).ravel()) == {0, 1, 2, 3, 4, 5}


def test_reordering_starts_a_swap_at_its_share_of_tokens():
    swaps = (np.array(corrupt(noise.reorder, 0.02, 5)) != CLEAN).sum() / 2
    assert swaps / (ROWS * (LENGTH - 1)) == pytest.approx(0.02, rel=0.12)
