import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest

from pg_jax.data.batches import BatchShape, TrainingBatches, bucket_edges, evaluation_batches
from pg_jax.data.examples import Example
from pg_jax.data.mixture import Mixture
from pg_jax.data.noise import Noise
from pg_jax.data.pipeline import prefetch
from tests.helpers import write_store

SHAPE = BatchShape(tokens=1024, markers=4, row_multiple=8, max_tokens=60)
SIZES = {"es": 1601, "fr": 100}


class Numbers:
    languages, vocab_size = ("en", "es", "fr"), 5000

    def encode(self, texts):
        return [list(map(int, text.split())) for text in texts]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Long-tailed lengths. Each target repeats its example's number."""
    rng, numbers, examples = np.random.default_rng(0), itertools.count(1), []
    for language, size in SIZES.items():
        for length in rng.lognormal(2.2, 0.6, size).clip(2, 50).astype(int):
            source = " ".join(map(str, range(1, length + 1)))
            examples.append(Example(source, f"{next(numbers)} " * length, "en", language))
    examples.append(Example("1", "4999", "en", "es", label="0"))
    return write_store(tmp_path_factory.mktemp("store"), examples, Numbers())


def noisy(store, seed=0, insertion=0.01):
    noise = Noise(0.01, insertion, 0.01, 5, np.array([77]))
    return TrainingBatches(store, SHAPE, Mixture(seed, noise=noise), 0.88)


def same(a, b):
    return all(np.array_equal(x, y) for x, y in zip(a, b, strict=True))


def test_a_batch_depends_on_seed_and_step_alone(store):
    in_order = list(map(noisy(store), range(30)))
    assert same(noisy(store)(29), in_order[29])
    assert not same(noisy(store, seed=1)(29), in_order[29])
    assert all(same(a, b) for a, b in zip(prefetch(noisy(store), 7, 30), in_order[7:], strict=True))


@pytest.mark.parametrize("insertion", [0, 0.01, 0.2])
def test_batches_are_85_percent_real_tokens_in_few_shapes(store, insertion):
    batches = list(map(noisy(store, insertion=insertion), range(300)))
    real = sum((b.source_length_B + b.target_length_B + 4).sum() for b in batches)
    slots = sum(len(b.source_BxS) * (b.source_BxS.shape[1] + 4) for b in batches)
    assert real / slots >= 0.85
    assert all(
        (b.source_length_B + b.target_length_B <= b.source_BxS.shape[1]).all() for b in batches
    )
    shapes = {b.source_BxS.shape for b in batches}
    assert len(shapes) <= 10 and all(rows % 8 == 0 for rows, _ in shapes)


@pytest.mark.parametrize(("temperature", "french"), [(1, 100 / 1701), (2, 10 / 50.01), (1000, 0.5)])
def test_languages_are_mixed_by_temperature(store, temperature, french):
    batches = map(TrainingBatches(store, SHAPE, Mixture(0, temperature), 0.88), range(1000))
    languages = np.concatenate([batch.target_lang_B for batch in batches])
    assert np.mean(languages == 2) == pytest.approx(french, abs=0.005)


def test_examples_of_the_label_are_seen_equally_often(store):
    batches = map(TrainingBatches(store, SHAPE, Mixture(), 0.88), range(1000))
    seen = Counter(np.concatenate([batch.target_BxT[:, 0] for batch in batches]).tolist())
    assert set(seen) == set(range(1, 1702))
    assert max(seen.values()) - min(seen.values()) <= 3


def test_noise_is_drawn_afresh_and_spares_the_target(store):
    sources = set()
    for batch in map(noisy(store, insertion=0.2), range(300)):
        for row in np.flatnonzero(batch.target_BxT[:, 0] == 1):
            sources.add(tuple(batch.source_BxS[row]))
            assert set(batch.target_BxT[row, : batch.target_length_B[row]]) == {1}
    assert len(sources) > 3


def test_evaluation_holds_each_example_once(store):
    rows = np.concatenate([b.target_BxT[:, 0] for b in evaluation_batches(store, "1", SHAPE)])
    assert sorted(rows[rows > 0]) == list(range(1, 1702))


def test_buckets_are_the_fewest_and_best_by_exhaustive_search():
    lengths, weights = np.array([3, 4, 6, 9, 10, 15, 22, 40]), np.array([5, 9, 7, 8, 2, 4, 2, 1])

    def share(edges):
        widths = [min(lengths[e] for e in edges if e >= i) for i in range(8)]
        return lengths @ weights / (widths @ weights)

    options = [[*c, 7] for n in range(8) for c in itertools.combinations(range(7), n)]
    best = min((o for o in options if share(o) >= 0.85), key=lambda o: (len(o), -share(o)))
    assert bucket_edges(lengths, lengths, weights, 0.85) == best


def test_paraphrases_take_their_share_of_the_examples_however_few_they_are(tmp_path):
    examples = [Example("1 2", "3 4", "en", "es")] * 900 + [Example("1 2", "3 4", "en", "fr")] * 90
    examples += [Example("1 2", "3 4", "es", "es")] * 10
    batches = TrainingBatches(
        write_store(tmp_path, examples, Numbers()), SHAPE, Mixture(paraphrase_share=0.45), 0.88
    )
    targets = np.concatenate(
        [b.target_lang_B + b.source_lang_B * 2 for b in map(batches, range(9))]
    )
    assert np.bincount(targets)[1:] / len(targets) == pytest.approx([0.5, 0.05, 0.45], abs=0.01)


def test_sorting_narrows_each_side_and_loses_no_pair_or_token(store):
    plain, narrow = (
        list(map(TrainingBatches(store, shape, Mixture(), 0), range(8)))
        for shape in (SHAPE, dataclasses.replace(SHAPE, sorted_batches=4))
    )

    def targets(batches):
        return sorted(tuple(row[row > 0]) for batch in batches for row in batch.target_BxT)

    assert targets(narrow) == targets(plain)
    assert sum(b.target_BxT.size for b in narrow) < sum(b.target_BxT.size for b in plain) / 3
