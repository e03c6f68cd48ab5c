import jax
import numpy as np
import pytest

from pg_jax import Paraphraser, config, methods
from pg_jax.decoding.generator import Draw, Generator
from pg_jax.lm.difference import measured_level
from tests.helpers import first_logits, make_pairs
from tests.judges import FakeJudge
from tests.lm.test_packed_rows import packed
from tests.saved.bases import logits, warm_model, write_llama


def test_a_pairs_level_follows_its_share_of_new_bigrams_and_not_the_padding():
    source = [1, 2, 3, 4, 5, 6, 0]
    targets = [[1, 2, 3, 4, 5, 9], [4, 5, 6, 1, 2, 9], [6, 5, 4, 3, 2, 1], [0, 0, 0], [9]]
    in_one_row = packed([(source, 0, target, 0) for target in targets], 40)
    assert measured_level(in_one_row)[0, :5].tolist() == [0, 1, 2, 2, 2]  # 1/5, 2/5, then all.
    # The bigrams 2 3 and 5 6 are only in the neighbour's source, or span two pairs.
    neighbours = packed([([5, 6, 2], 0, [2, 3], 0), ([3, 4], 0, [5, 6], 0)])
    assert measured_level(neighbours)[0, :2].tolist() == [2, 2]


def test_training_reads_the_tag_that_decoding_asks_with(tmp_path):
    lm, params = warm_model(
        write_llama(tmp_path), {"model.learned_difference": "true", "data.max_tokens": "16"}
    )
    source, copy, other = lm.tokenizer.encode(["abcd", "abcd", "wxyz"])
    row = lm.layout.rows(make_pairs([(source, 0, target, 0) for target in (copy, other)], 10), 64)
    read = list(map(lm.tokenizer.decode, row.inputs_BxL.tolist()))
    assert read[0].startswith("Original: abcd\nIn other words: close: abcd")
    assert read[1].startswith("Original: abcd\nIn other words: bold: wxyz")
    assert row.in_target_BxL.sum(axis=1).tolist() == [6, 6]  # The tag is given, not predicted.

    decoder = methods.build(lm.config, lm.tokenizer).decoder
    first = jax.jit(lambda params, asked: first_logits(decoder, params, asked, np.zeros((1, 1)), 1))
    for difference, tag in [(0.05, "close:"), (0.1, "free:"), (0.7, "bold:")]:
        asked = make_pairs([(source, 0, decoder.difference_tag(difference), 0)], 10)
        found, _ = first(params, asked)
        ids = lm.tokenizer.opening("en") + source + lm.tokenizer.turn("en")
        expected = logits(lm, params, ids + lm.tokenizer.encode([tag])[0])[-1]
        np.testing.assert_allclose(found[0], expected, atol=1e-4)


@pytest.mark.parametrize("tagged", [True, False])
def test_tags_replace_the_default_penalty_and_give_a_second_closer_try(
    tmp_path, monkeypatch, tagged
):
    changes = {"model.learned_difference": str(tagged), "data.max_tokens": "16"}
    lm, params = warm_model(write_llama(tmp_path), changes)
    settings = config.replace(lm.config, {"decode.difference": 0.2, "decode.beams": 2})
    judge, asked = FakeJudge(lambda _: 0.1), []

    def draw(self, params, sources, seeds, guides, how, already_read):
        asked.extend((how.difference, how.penalty.alpha if how.penalty else 0) for _ in sources)
        (ids,) = lm.tokenizer.encode(["a big car" if how.difference else "a huge auto"])
        return [[Draw(ids, -1.0, True)] for _ in sources]

    monkeypatch.setattr(Generator, "draw", draw)
    method = methods.build(settings, lm.tokenizer)
    model = Paraphraser(settings, lm.tokenizer, method, params, lambda: judge)
    (refused,) = model.generate(["a huge car"], n=2)
    assert not refused.paraphrases and "--min-confidence" in refused.note
    assert asked == ([(0.2, 0), (0, 0)] if tagged else [(0.2, pytest.approx(0.01))])

    judge.chance_of = lambda output: 0.9 if "auto" in output else 0.1
    assert model.paraphrase(["a huge car"], n=2) == [["a huge auto"] * tagged]

    asked.clear()
    judge.chance_of = lambda _: 0.9
    assert model.paraphrase(["a huge car"], n=2, difference=0.2) == [["a big car"]]
    assert asked == [(0.2, pytest.approx(0.01))]
