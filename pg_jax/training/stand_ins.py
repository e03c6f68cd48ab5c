"""What takes the place of a run's data, where only its sizes matter."""

import json
from typing import Any

import jax
import numpy as np

from pg_jax.config import Config, split_list
from pg_jax.data.store import Pairs
from pg_jax.method import Batch
from pg_jax.text.tokenizers import Words


def tokenizer(config: Config) -> Words:
    languages = split_list(config.data.languages) or [config.data.default_language]
    markers = Words(json.dumps({"languages": languages, "words": []}).encode()).vocab_size
    words = list(map(str, range(config.tokenizer.vocab_size - markers)))
    return Words(json.dumps({"languages": languages, "words": words}).encode())


def random_batch(shapes: Batch, config: Config) -> Batch:
    """Pairs of random words, each side half a row long. Every host gets the same."""
    rng, size = np.random.default_rng(0), config.tokenizer.vocab_size

    def pairs(like: Any) -> Pairs:
        rows, width = like.source_BxS.shape
        length_B = np.full(rows, min(width // 2, config.data.max_tokens), np.int32)
        real_BxL = np.arange(width) < length_B[:, None]
        # The markers come first in a vocabulary, so these are all words.
        source, target = rng.integers(size // 2, size, (2, rows, width), np.int32) * real_BxL
        return Pairs(source, length_B, 0 * length_B, target, length_B, 0 * length_B)

    return jax.tree.map(pairs, shapes, is_leaf=lambda node: isinstance(node, Pairs))
