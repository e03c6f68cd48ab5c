"""What takes the place of a run's data, where only its sizes matter."""

import json

from pg_jax.config import Config, split_list
from pg_jax.text.tokenizers import Words


def tokenizer(config: Config) -> Words:
    languages = split_list(config.data.languages) or [config.data.default_language]
    markers = Words(json.dumps({"languages": languages, "words": []}).encode()).vocab_size
    words = list(map(str, range(config.tokenizer.vocab_size - markers)))
    return Words(json.dumps({"languages": languages, "words": words}).encode())
