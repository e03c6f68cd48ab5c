import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pg_jax.data.examples import Example
from pg_jax.data.mixture import Mixture
from pg_jax.data.noise import Noise
from pg_jax.data.packing import PackedBatches, PackedShape, evaluation_batches, find_patterns
from pg_jax.data.rare_words import RareWords
from tests.data.test_batches import Numbers, same, store  # noqa: F401
from tests.helpers import write_store

SHAPE = PackedShape(tokens=4096, markers=4, row_multiple=8, max_tokens=60)


@pytest.fixture
def batches(store):  # noqa: F811
    return lambda real_share=0.98, **mix: PackedBatches(store, SHAPE, Mixture(**mix), real_share)


def unpacked(batch):
    """Each pair's source, target and target language."""
    for sources, source_lengths, _, targets, target_lengths, languages in zip(*batch, strict=True):
        sides = (
            np.split(sources, source_lengths.cumsum()),
            np.split(targets, target_lengths.cumsum()),
        )
        for source, target, language in zip(*sides, languages, strict=False):
            if len(target):
                yield source.tolist(), target.tolist(), language


def tokens_in_each_row(batch):
    return (batch.source_length_B + batch.target_length_B + 4 * (batch.target_length_B > 0)).sum(1)


def noise(insertion=0.0):
    return Noise(0.01, insertion, 0.01, 5, np.array([77]))


def test_a_batch_depends_on_seed_and_step_alone(batches):
    in_order = list(map(batches(noise=noise()), range(5)))
    assert same(batches(noise=noise())(4), in_order[4])
    assert not same(batches(noise=noise(), seed=1)(4), in_order[4])


def test_batches_have_one_shape_and_are_97_percent_real_tokens(batches):
    made = batches(noise=noise())
    found = list(map(made, range(30)))
    assert {b.source_BxS.shape for b in found} == {(made.rows, made.length - 4)}
    assert made.rows % 8 == 0 and made.rows * made.length == pytest.approx(4096, rel=0.05)
    tokens = np.concatenate(list(map(tokens_in_each_row, found)))
    assert tokens.max() <= made.length and tokens.mean() / made.length > 0.97


def test_rows_are_as_short_as_the_data_allows(tmp_path):
    examples = [Example("1 " * n, "2 2 2", "en", "es") for n in range(1, 10)]
    short = PackedBatches(write_store(tmp_path, examples, Numbers()), SHAPE, Mixture(), 0.98)
    assert short.length <= 32 and SHAPE.largest() == (32, 128)


@pytest.mark.parametrize("temperature", [1, 2, 1000])
def test_the_mix_of_directions_is_exact_however_long_the_run(batches, temperature):
    french = 1 / (1 + (1601 / 100) ** (1 / temperature))
    made = batches(temperature=temperature)
    for first in (0, 10**7):
        languages = [to for k in range(first, first + 200) for *_, to in unpacked(made(k))]
        # Drawn at random, the count would be off by 40 to 80.
        assert abs(languages.count(2) - french * len(languages)) < 15


def test_examples_are_whole_and_are_seen_equally_often(batches):
    pairs = [pair for batch in map(batches(), range(100)) for pair in unpacked(batch)]
    for source, target, _ in pairs:
        assert source == list(range(1, len(source) + 1)) and target == target[:1] * len(source)
    seen = Counter(target[0] for _, target, _ in pairs)
    assert set(seen) == set(range(1, 1702))
    assert max(seen.values()) - min(seen.values()) <= 2


def test_insertion_has_room_for_nearly_its_rate_and_never_overfills_a_row(batches):
    made = batches(noise=noise(insertion=0.2))
    found = list(map(made, range(30)))
    assert max(tokens_in_each_row(batch).max() for batch in found) <= made.length
    sources = [token for batch in found for source, *_ in unpacked(batch) for token in source]
    assert 0.16 < sources.count(77) / (len(sources) - sources.count(77)) < 0.21


def test_full_rows_still_have_room_for_made_up_words(tmp_path):
    renaming = RareWords.of(0.1, [b"", b" Tom", b".", b" Ab", b" x", b"ra"])
    examples = [Example("1" + " 2" * n, "1 2", "en", "es") for n in range(1, 9)]
    own = write_store(tmp_path, examples, Numbers())
    made = PackedBatches(own, SHAPE, Mixture(rare_words=renaming), 0.98)
    renamed = [5 in target for k in range(10) for _, target, _ in unpacked(made(k))]
    assert np.mean(renamed) == pytest.approx(0.1, abs=0.025)


def test_evaluation_holds_each_example_once_in_one_shape(store):  # noqa: F811
    found = list(evaluation_batches(store, "1", SHAPE))
    assert sorted(target[0] for b in found for _, target, _ in unpacked(b)) == list(range(1, 1702))
    assert len({batch.source_BxS.shape for batch in found}) == 1
    assert not list(evaluation_batches(store, "no such label", SHAPE))


@given(st.dictionaries(st.integers(1, 40), st.floats(0.001, 1000), min_size=1), st.integers(40, 90))
def test_patterns_fit_their_row_and_add_up_to_the_weights(weights, room):
    sizes, weight = map(np.array, zip(*sorted(weights.items()), strict=True))
    counts, pattern_weights = find_patterns(sizes, weight, room)
    assert (counts @ sizes <= room).all()
    np.testing.assert_allclose(pattern_weights @ counts, weight, rtol=1e-6)


@pytest.mark.parametrize(
    ("tokens", "multiple", "limit"), list(itertools.product([1, 700, 131_072], [1, 256], [4, 126]))
)
def test_no_data_gives_longer_rows_than_those_that_are_planned_for(tokens, multiple, limit):
    shape = PackedShape(tokens, 4, multiple, limit)
    for shortest in range(5, 2 * limit + 5):
        choices = list(shape.choices(shortest))
        assert choices and all(shortest <= length <= shape.largest()[1] for _, length in choices)
        assert all(rows % multiple == 0 for rows, _ in choices)
