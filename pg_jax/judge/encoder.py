"""Embeds sentences with a pretrained encoder."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.decoding.batching import everywhere, in_batches, padded, spread
from pg_jax.judge import bert_weights, sentence_encoders
from pg_jax.parallel.compilation_cache import keep_compiled_programs

_BATCH_SIZE = 64


def embed(name: str, texts: Sequence[str]) -> tuple[list[np.ndarray], int, int]:
    """Returns the sum of each text's states, how many texts were cut, and to how many tokens."""
    keep_compiled_programs()
    model, limit, lowercase = sentence_encoders.load(name)
    texts = [text.lower() for text in texts] if lowercase else texts
    whole = [bert_weights.encode(model.tokenizer, text, framed=True) for text in texts]
    rows = [ids[:-1][: limit - 1] + ids[-1:] for ids in whole]

    @jax.jit
    def pooled(params: dict, tokens_BxL: jax.Array, length_B: jax.Array) -> jax.Array:
        real_BxL = jnp.arange(tokens_BxL.shape[1]) < length_B[:, None]
        states_BxLxD: Any = model.module.apply({"params": params}, tokens_BxL, length_B)
        return jnp.sum(states_BxLxD, axis=1, where=real_BxL[..., None])

    def run(chosen: list[int], width: int) -> jax.Array:
        return pooled(params, *spread(padded([rows[i] for i in chosen], width)))

    params = everywhere(model.params)
    found = in_batches(list(map(len, rows)), limit, _BATCH_SIZE, run)
    return found, sum(len(ids) > limit for ids in whole), limit
