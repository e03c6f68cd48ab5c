import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pg_jax import UserError
from pg_jax.text.tokenizers import CopyingWords, SentencePiece, Words
from tests.helpers import toy_tokenizer


@given(st.text() | st.text(" \u2581a\t\n"))
@example("你好，世界 Привет नमस्ते مرحبا 👩‍👩‍👧 ﬁ ①")
@example("  two  spaces \u2581 and\u2581marks ")
def test_any_text_survives_a_round_trip(text):
    tokenizer = toy_tokenizer()
    assert tokenizer.decode(tokenizer.encode([text])[0]) == text


def test_text_that_looks_like_a_marker_is_only_text():
    tokenizer, text = toy_tokenizer(), "<bos><en> a <delim><fr> b <eos> <pad> <unk> <0x0A>"
    (ids,) = tokenizer.encode([text])
    assert not {tokenizer.eos, *tokenizer.never_generated} & set(ids)
    assert tokenizer.decode(ids) == text


def test_markers_are_the_papers_and_survive_saving():
    tokenizer = SentencePiece(toy_tokenizer().model)
    ids = [*tokenizer.opening("en"), *tokenizer.turn("fr"), tokenizer.eos]
    assert "".join(tokenizer._processor.id_to_piece(ids)) == "<bos><en><delim><fr><eos>"
    assert tokenizer.languages == ("de", "en", "es", "fr")


def test_a_vocabulary_too_small_for_the_characters_is_refused():
    with pytest.raises(UserError, match=r"tokenizer\.vocab_size"):
        SentencePiece.train([chr(0x4E00 + i) * 3 for i in range(500)], ["zh"], 300)


def test_words_are_split_as_glove_splits_them_and_joined_again():
    text = "Why don't Ann's cats (all 1,300) eat half-price U.S. food at 10:30?"
    tokenizer = Words(Words.train([text], ["en"], 300).model)
    assert {"do", "n't", "ann", "'s", "(", "-", "?"} < tokenizer.word_ids.keys()
    assert tokenizer.decode(tokenizer.encode([text])[0]) == text.lower()


def test_the_rarest_words_are_unknown_and_never_generated():
    tokenizer = Words.train(["b b a a a c"], ["en"], vocab_size=8)
    assert list(tokenizer.word_ids) == ["a", "b"]
    (unknown,) = tokenizer.encode(["c"])
    assert unknown[0] in tokenizer.never_generated
    assert tokenizer.encode([tokenizer.decode(unknown)]) == [unknown]


def test_a_rare_word_takes_a_slot_that_its_source_spells():
    tokenizer = CopyingWords.train(["what is like ?"] * 2 + ["zebra"], ["en"], vocab_size=266)
    assert (set(tokenizer.word_ids), tokenizer.vocab_size) == ({"what", "is", "like", "?"}, 266)
    (ids,) = tokenizer.encode(["Is 4Shared like Zebra?"])
    assert set(ids).isdisjoint(tokenizer.never_generated) and len(set(ids)) == 5
    assert tokenizer.decode(ids, "What is zebra, or 4Shared?") == "is 4shared like zebra?"
    assert tokenizer.decode(ids, "What is 4Shared?") == "is 4shared like <unk>?"
    slots = list(range(10, 266))
    assert tokenizer.encode([tokenizer.with_stand_ins(slots)]) == [slots]
