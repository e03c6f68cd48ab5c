"""Guo et al., Eq. 4, one token at a time, with a cache of keys and values.

An input's beams share one row of the cache, and each sees its own ancestors in it.
Shapes: B inputs, N beams of an input, K places in the cache, D width, V vocabulary.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs
from pg_jax.lm import difference
from pg_jax.lm.attention import LayerCache
from pg_jax.lm.model import LanguageModel
from pg_jax.method import Decoder, Logits, Params, repeat_rows
from pg_jax.nn import quantization


class Prompt(NamedTuple):
    """What the model has made of its sources, which serves every output drawn for them."""

    last_BxD: jax.Array
    layers: list[LayerCache]
    length_B: jax.Array
    language_B: jax.Array


class Cache(NamedTuple):
    """Generated tokens follow each row's prompt, over its padding."""

    layers: list[LayerCache]
    prompt_length_B: jax.Array
    language_B: jax.Array
    seen_BxNxK: jax.Array


def decoder(lm: LanguageModel) -> Decoder:
    def tag(asked: float) -> Any:
        return lm.layout.tags[difference.asked_level(asked)]

    return Decoder(partial(read, lm), partial(start, lm), partial(advance, lm), tag)


def read(lm: LanguageModel, params: Params, sources: Pairs) -> Prompt:
    """Reads the prompt of Eq. 4. With one language on both sides, it asks for a paraphrase."""
    row = lm.layout.prompts(sources)
    states_BxLxD, layers = lm.states(lm.model, params, row)
    precision = quantization.precision_of_tree(lm.variables(params))
    if lm.sizes.traits.large_biases:
        precision = "float32"
    layers = jax.tree.map(lambda x: quantization.quantize(x, precision), layers)
    length_B = jnp.sum(row.pair_BxL >= 0, axis=1)
    last_BxD = states_BxLxD[jnp.arange(len(length_B)), length_B - 1]
    return Prompt(last_BxD, layers, length_B, sources.target_lang_B)


def start(
    lm: LanguageModel, params: Params, prompt: Prompt, keys_BxM: jax.Array, beams: int, steps: int
) -> Logits:
    """The cache has room for the longest prompt, so short and long ones can share a batch."""
    size = lm.config.data.max_tokens + lm.layout.markers + beams * steps
    layers = jax.tree.map(
        lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, size - x.shape[2]), (0, 0)]), prompt.layers
    )
    prompt_Bx1xK = jnp.arange(size) < prompt.length_B[:, None, None]
    cache = Cache(layers, prompt.length_B, prompt.language_B, prompt_Bx1xK.repeat(beams, axis=1))
    logits_BxV = lm.logits(params, prompt.last_BxD, prompt.language_B)
    return repeat_rows((logits_BxV, cache), keys_BxM.shape[1])


def advance(
    lm: LanguageModel,
    params: Params,
    cache: Cache,
    parent_BxN: jax.Array,
    token_BxN: jax.Array,
    step_B: jax.Array,
) -> Logits:
    """Eq. 4. A row's N tokens are rivals for one position, and go into its next N places."""
    _, beams, size = cache.seen_BxNxK.shape
    first_place_B = cache.prompt_length_B + beams * step_B
    place_BxN = first_place_B[:, None] + jnp.arange(beams)
    seen_BxNxK = jnp.take_along_axis(cache.seen_BxNxK, parent_BxN[..., None], axis=1)
    seen_BxNxK |= jnp.arange(size) == place_BxN[..., None]
    result: Any = lm.model.apply(
        lm.variables(params),
        token_BxN,
        (cache.prompt_length_B + step_B)[:, None],
        cache.language_B[:, None],
        seen_BxNxK,
        cache.layers,
        first_place_B,
    )
    states_BxNxD, layers = result
    logits_BxNxV = lm.logits(params, states_BxNxD, cache.language_B[:, None])
    return logits_BxNxV, cache._replace(layers=layers, seen_BxNxK=seen_BxNxK)
