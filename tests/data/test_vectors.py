import json
import logging

import numpy as np
import pytest

from pg_jax import UserError
from pg_jax.data.vectors import start_from
from pg_jax.text.tokenizers import Words

WORDS = Words(json.dumps({"languages": [], "words": ["cat", '"', "dog"]}).encode())


def load(tmp_path, content):
    (tmp_path / "v.txt").write_text(content)
    embedding = start_from(np.full((WORDS.vocab_size, 3), 9.0), WORDS, str(tmp_path / "v.txt"))
    return embedding[-4:]  # The last marker, and the words.


@pytest.mark.parametrize("header", ["", "1000 2\n"])
def test_known_words_take_their_first_vector(tmp_path, header, caplog):
    caplog.set_level(logging.INFO)
    embedding = load(tmp_path, header + 'Cat 1 2 \n" 3 4\ndog food 0 0\ncat 5 6\nemu 7 8\n')
    assert embedding.tolist() == [[9, 9, 9], [1, 2, 9], [3, 4, 9], [9, 9, 9]]
    assert "covers 2 of the vocabulary's 3 words (66.7%)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat 1 2 3 4\n", "embedding_width=4"),
        ("cat 1 2\nemu 1\n", "v.txt:2"),
        ("cat 1\nemu 1 2 3\n", "v.txt:2"),
        ("cat 1 x\n", "v.txt:1"),
        ("cat 1 nan\n", "v.txt:1"),
        ("cat\t1\t2\n", "v.txt:1"),
        ("emu 1 2\n", "no word"),
    ],
)
def test_bad_vectors_are_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, content)
