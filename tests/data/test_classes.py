import logging

import numpy as np
import pytest

from pg_jax import UserError
from pg_jax.data.classes import ClassBatches
from pg_jax.data.examples import Example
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
