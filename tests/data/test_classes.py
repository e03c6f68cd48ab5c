import logging

import numpy as np
import pytest

from pg_jax import UserError
from pg_jax.data.classes import ClassBatches
from pg_jax.data.examples import Example
from pg_jax.parallel.host_slice import HostSlice
from tests.data.test_batches import Numbers
from tests.helpers import write_store


def store(folder, labels):
    """Twelve pairs a label. Both sides of pair i of label k hold 100 k + i."""
    sentences = [
        (f"{100 * k + i} " * (1 + i % 3), label)
        for k, label in enumerate(labels)
        for i in range(12)
    ]
    examples = [Example(text, text, "en", "en", label) for text, label in sentences]
    return write_store(folder, examples, Numbers())


def test_each_class_gets_its_own_pairs_once_an_epoch(tmp_path):
    batches = ClassBatches(store(tmp_path, ["no", "yes", "maybe"]), ["yes", "maybe", "no"], 4, 4, 0)
    for place, k in enumerate([1, 2, 0]):
        seen = np.concatenate([batches(step)[place].target_BxT[:, 0] for step in range(3)])
        assert sorted(seen) == list(range(100 * k, 100 * k + 12))
    assert set(batches.positives(0).source_BxS[:, 0] // 100) == {1}


def test_without_negatives_random_ones_stand_in_and_the_log_says_so(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    batches = ClassBatches(store(tmp_path, ["1"]), ["1", "0"], 12, 4, 0)
    negatives = [batches(step)[1] for step in range(100)]
    drawn = {
        pair for b in negatives for pair in zip(b.source_BxS[:, 0], b.target_BxT[:, 0], strict=True)
    }
    assert drawn == {(i, j) for i in range(12) for j in range(12) if i != j}
    assert "random ones stand in" in caplog.text


def test_a_label_that_the_data_lacks_is_refused(tmp_path):
    with pytest.raises(UserError, match="names 0, but the pairs are labelled 1, no"):
        ClassBatches(store(tmp_path, ["1", "no"]), ["1", "0"], 4, 4, 0)


def test_the_hardest_negative_is_the_one_that_shares_the_most_words(tmp_path):
    targets = {"1": "1 2 3 4", "0": "5 6 7 8,1 6 7 8,1 2 7 8,1 2 3 8"}
    examples = [
        Example("1 2 3 4", target, "en", "en", label)
        for label in targets
        for target in targets[label].split(",")
    ]
    pairs = write_store(tmp_path, examples, Numbers())
    plain, hard = (ClassBatches(pairs, ["1", "0"], 1, 4, 0, hardest_of=k) for k in (1, 4))
    assert len({tuple(plain(step)[1].target_BxT[0]) for step in range(4)}) == 4
    assert {tuple(hard(step)[1].target_BxT[0]) for step in range(4)} == {(1, 2, 3, 8)}


def test_sorted_batches_hold_the_same_pairs_in_less_room_on_any_number_of_hosts(tmp_path):
    batches = ClassBatches(store(tmp_path, ["1"]), ["1", "0"], 4, 5, 0)
    narrow = [batches.positives(step, sorted_batches=3) for step in range(3)]
    assert [pairs.source_BxS.shape for pairs in narrow] == [(4, 1), (4, 2), (4, 3)]
    assert sorted(np.concatenate([pairs.target_BxT[:, 0] for pairs in narrow])) == list(range(12))
    halves = [batches.positives(1, HostSlice((host,), 2), 3).source_BxS for host in range(2)]
    np.testing.assert_array_equal(np.concatenate(halves), narrow[1].source_BxS)
