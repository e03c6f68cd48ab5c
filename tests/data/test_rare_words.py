import numpy as np
import pytest

from pg_jax.data.mixture import Places
from pg_jax.data.rare_words import RareWords
from pg_jax.data.store import Pairs
from pg_jax.decoding.batching import padded

PIECES = ["", " Tom", " sees", " ve", " piano", " son", " Ab", " x", "ra", "ko", ".", "s"]
ROWS = 400


def renamed(source, target, rate=1.0, width=20, max_tokens=10):
    def side(text):
        ids = [PIECES.index(piece) for piece in text.split("|")]
        return *padded([ids] * ROWS, width), np.zeros(ROWS, np.int32)

    renaming = RareWords.of(rate, [piece.encode() for piece in PIECES])
    room = Places(np.arange(ROWS), np.arange(ROWS), np.full(ROWS, width)).grant
    given = Pairs(*side(source), *side(target))
    pairs = renaming.rename(given, max_tokens, room, np.random.default_rng(0))
    for tokens, lengths in (pairs.source, pairs.target):
        assert not tokens[np.arange(width) >= lengths[:, None]].any()
        assert lengths.max() <= max_tokens
    assert (pairs.source_length_B + pairs.target_length_B <= width).all()
    return [
        tuple("".join(PIECES[i] for i in row).strip() for row in rows)
        for rows in zip(pairs.source_BxS, pairs.target_BxT, strict=True)
    ]


def test_a_shared_name_becomes_one_new_name_on_both_sides():
    pairs = renamed(" Tom| sees|.", " ve| Tom|.")
    for source, target in pairs:
        name = source.removesuffix(" sees.")
        assert target == f"ve {name}." and name.istitle() and name != "Tom"
    assert len(set(pairs)) > 30


def test_a_word_in_lower_case_stays_so_and_either_shared_word_may_change():
    pairs = renamed(" Tom| sees| piano", " Tom| ve| piano")
    words = [(a.split(), b.split()) for a, b in pairs]
    assert all(a[0] == b[0] and a[2] == b[2] and a[2].islower() for a, b in words)
    assert all((a[0] == "Tom") != (a[2] == "piano") for a, _ in words)
    assert np.mean([a[0] == "Tom" for a, _ in words]) == pytest.approx(0.5, abs=0.1)


def test_the_rate_is_the_share_of_pairs_that_change():
    pairs = renamed(" Tom| sees", " Tom| ve", rate=0.25)
    assert pairs.count(("Tom sees", "Tom ve")) / ROWS == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize(
    ("source", "target", "limits"),
    [
        (" sees| son", " ve| son", {}),  # A short word is likely a false friend.
        (" sees| piano|s", " ve| piano", {}),  # It is only a part of a word.
        (" Tom| sees| Tom", " Tom| ve| Tom", {}),
        (" Tom| sees", " Tom| ve", {"width": 5}),
        (" Tom| sees", " Tom| ve", {"max_tokens": 2}),
    ],
)
def test_other_pairs_stay_as_they_are(source, target, limits):
    unchanged = tuple(text.replace("|", "").strip() for text in (source, target))
    assert set(renamed(source, target, **limits)) == {unchanged}
