"""Guo et al., Eq. 4, one token at a time, with a cache of keys and values.

Shapes: B inputs, N samples or beams of an input, K places in the cache, D width, V vocabulary.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs
from pg_jax.lm.attention import LayerCache
from pg_jax.lm.model import LanguageModel
from pg_jax.method import Params, repeat_rows
from pg_jax.nn import quantization


class Cache(NamedTuple):
    """Generated tokens follow each row's prompt, over its padding."""

    layers: list[LayerCache]
    prompt_length_B: jax.Array
    language_B: jax.Array

    @property
    def size(self) -> int:
        return jax.tree.leaves(self.layers)[0].shape[2]


class Prompt(NamedTuple):
    """What the model has made of its sources, which serves every output drawn for them."""

    last_BxD: jax.Array
    cache: Cache


class Decoder:
    def __init__(self, lm: LanguageModel):
        self.lm = lm

    def prefill(
        self, params: Params, sources: Pairs, keys_BxN: jax.Array, steps: int
    ) -> tuple[jax.Array, Cache]:
        """The cache has room for the longest output, however few `steps` are asked for."""
        return self.start_samples(params, self.read_prompt(params, sources), keys_BxN.shape[1])

    def start_samples(
        self, params: Params, prompt: Prompt, samples: int
    ) -> tuple[jax.Array, Cache]:
        return repeat_rows(self.first_logits_and_cache(params, prompt, rivals=1), samples)

    def next_logits(
        self, params: Params, cache: Cache, token_B: jax.Array, step_B: jax.Array
    ) -> tuple[jax.Array, Cache]:
        """Guo et al., Eq. 4."""
        position_B = cache.prompt_length_B + step_B
        seen_Bx1xK = jnp.arange(cache.size) <= position_B[:, None, None]
        logits_Bx1xV, cache = self.read_tokens(params, cache, token_B[:, None], step_B, seen_Bx1xK)
        return logits_Bx1xV[:, 0], cache

    def start_beams(self, params: Params, prompt: Prompt, beams: int) -> tuple[jax.Array, Any]:
        """An input's beams share one row of the cache, and each sees its own ancestors in it."""
        logits_BxV, cache = self.first_logits_and_cache(params, prompt, rivals=beams)
        prompt_Bx1xK = jnp.arange(cache.size) < cache.prompt_length_B[:, None, None]
        return logits_BxV, (cache, jnp.repeat(prompt_Bx1xK, beams, axis=1))

    def next_beam_logits(
        self,
        params: Params,
        state: tuple[Cache, jax.Array],
        parent_BxN: jax.Array,
        token_BxN: jax.Array,
        step_B: jax.Array,
    ) -> tuple[jax.Array, Any]:
        (cache, seen_BxNxK), beams = state, token_BxN.shape[1]
        place_BxN = (cache.prompt_length_B + beams * step_B)[:, None] + jnp.arange(beams)
        seen_BxNxK = jnp.take_along_axis(seen_BxNxK, parent_BxN[..., None], axis=1)
        seen_BxNxK |= jnp.arange(cache.size) == place_BxN[..., None]
        logits_BxNxV, cache = self.read_tokens(params, cache, token_BxN, step_B, seen_BxNxK)
        return logits_BxNxV, (cache, seen_BxNxK)

    def read_prompt(self, params: Params, sources: Pairs) -> Prompt:
        """Reads the prompt of Eq. 4. With one language on both sides, it asks for a paraphrase.

        In the place of a target, `sources` has the tag to ask for, if any.
        """
        row = self.lm.layout.prompts(sources)
        states_BxLxD, layers = self.lm.states(self.lm.model, params, row)
        precision = quantization.precision_of_tree(self.lm.variables(params))
        if self.lm.sizes.traits.large_biases:
            precision = "float32"
        layers = jax.tree.map(lambda x: quantization.quantize(x, precision), layers)
        length_B = jnp.sum(row.pair_BxL >= 0, axis=1)
        last_BxD = states_BxLxD[jnp.arange(len(length_B)), length_B - 1]
        return Prompt(last_BxD, Cache(layers, length_B, sources.target_lang_B))

    def first_logits_and_cache(
        self, params: Params, prompt: Prompt, rivals: int
    ) -> tuple[jax.Array, Cache]:
        """Gives the first logits, and a cache with room for `rivals` tokens at every step.

        Its size is that for the longest prompt that the model takes.
        """
        limit, cache = self.lm.config.data.max_tokens, prompt.cache
        more = limit + self.lm.layout.markers + rivals * (limit + 1) - cache.size
        layers = jax.tree.map(
            lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, more), (0, 0)]), cache.layers
        )
        return self.lm.logits(params, prompt.last_BxD, cache.language_B), cache._replace(
            layers=layers
        )

    def read_tokens(
        self,
        params: Params,
        cache: Cache,
        token_BxN: jax.Array,
        step_B: jax.Array,
        seen_BxNxK: jax.Array,
    ) -> tuple[jax.Array, Cache]:
        """Reads N tokens in each row, which are rivals for one position, into the next N places."""
        result: Any = self.lm.model.apply(
            self.lm.variables(params),
            token_BxN,
            (cache.prompt_length_B + step_B)[:, None],
            cache.language_B[:, None],
            seen_BxNxK,
            cache.layers,
            cache.prompt_length_B + token_BxN.shape[1] * step_B,
        )
        states_BxNxD, layers = result
        logits_BxNxV = self.lm.logits(params, states_BxNxD, cache.language_B[:, None])
        return logits_BxNxV, cache._replace(layers=layers)
