"""Steering in arrays, against the same rules applied to strings."""

import jax.numpy as jnp
import numpy as np
import pytest

from pg_jax.decoding import steering
from pg_jax.decoding.guides import Guides
from pg_jax.text import spans

PIECES = ["", " the", " The", " th", "e", " cat", " CAT", " c", "at", " sat", " on", " mat", " dog"]
PIECES += [" ", "4", "2", "."]
EOS = 0


def biases(source, output, alpha):
    """What steering adds to the logits after each prefix of the output."""
    guides, text = Guides([piece.encode() for piece in PIECES], 12), "".join(source)[1:]
    guide = guides.make(text, [PIECES.index(piece) for piece in source], spans.find(text))
    batch = type(guide)(*(jnp.asarray(array)[None] for array in guide))
    lexicon = type(guides.lexicon)(*map(jnp.asarray, guides.lexicon))
    penalty = steering.Penalty(lexicon, alpha) if alpha else None
    progress, first = [steering.start(batch, 1)], jnp.zeros((1, 1), int)
    for piece in output:
        token = first + PIECES.index(piece)
        progress.append(steering.advance(penalty, batch, progress[-1], first, token))
    found = [steering.bias(penalty, batch, own, len(PIECES), EOS)[0, 0] for own in progress]
    return [dict(zip(PIECES, np.asarray(row), strict=True)) for row in found]


def charge(source, said, piece):
    words, said = "".join(source).lower().split(), "".join(said).lower().split()
    charges = [
        sum(
            n**4
            for n in range(1, min(j, len(said), 3) + 2)
            if words[j + 1 - n : j] == said[len(said) + 1 - n :]
        )
        for j, word in enumerate(words)
        if piece.startswith(" ") and piece.strip() and word.startswith(piece.strip().lower())
    ]
    return max(charges, default=0)


def test_the_overlap_penalty_ignores_case_and_how_words_are_cut():
    source = [" The", " cat", " sat", " on", " th", "e", " mat"]
    output = [" dog", " th", "e", " CAT", " sat", " on", " the", " c", "at"]
    found = biases(source, output, alpha=0.5)
    for length, bias in enumerate(found):
        assert bias == pytest.approx({p: -0.5 * charge(source, output[:length], p) for p in PIECES})
    assert found[5][" on"] == -0.5 * (1 + 16 + 81 + 256)


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_protected_span_is_sought_until_it_is_written_as_often_as_in_the_input(alpha):
    source = [" cat", " ", "4", "2", " on", " ", "4", "2"]
    found = biases(source, [" ", "4", " dog", " ", "4", "2", " ", "4", "2"], alpha)
    assert found[0][" "] > 0 == found[0]["4"]
    assert found[1]["4"] > 0 and found[2]["2"] > 0 == found[3]["2"]
    assert [bias[""] < 0 for bias in found] == [True] * 9 + [False]
    assert found[9][" "] == 0
