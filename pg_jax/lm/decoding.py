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
from pg_jax.lm.attention import Context, LayerCache
from pg_jax.lm.layout import Row
from pg_jax.lm.model import LanguageModel
from pg_jax.lm.running import CompiledBlocks
from pg_jax.method import Decoder, Jit, Logits, Params, repeat_rows
from pg_jax.nn.cross_entropy import sum_log_probs

Embedded = tuple[jax.Array, list[Context]]


class Prompt(NamedTuple):
    """What the model has made of its sources, which serves every output drawn for them."""

    layers: list[LayerCache]
    logits_BxV: jax.Array
    length_B: jax.Array
    language_B: jax.Array


class Places(NamedTuple):
    """Generated tokens follow each row's prompt in the cache, over its padding."""

    prompt_length_B: jax.Array
    language_B: jax.Array
    seen_BxNxK: jax.Array


Cache = tuple[list[LayerCache], Places]


def decoder(lm: LanguageModel, jit: Jit = jax.jit) -> Decoder:
    def tag(asked: float) -> Any:
        return lm.layout.tags[difference.asked_level(asked)]

    own = Decoding(lm, jit)
    return Decoder(own.read, own.start, own.advance, tag, in_pieces=partial(decoder, lm))


class Decoding:
    """A pass has a program before the blocks, one for a block, and one after them."""

    def __init__(self, lm: LanguageModel, jit: Jit = jax.jit):
        self._lm, self._blocks = lm, CompiledBlocks(lm.model, jit)
        self._before_prompt, self._last = jit(self._embed_prompt), jit(_last)
        self._before_token, self._after_token = jit(self._embed_token), jit(self._logits)
        self._before_pair, self._after_pair = jit(self._embed_pair), jit(self._target_log_prob)
        self._widened = jit(_widened, static_argnums=(1, 2))
        self._first_places = jit(_first_places, static_argnums=(1, 2, 3))

    def read(self, params: Params, sources: Pairs) -> Prompt:
        """Reads the prompt of Eq. 4. With one language on both sides, it asks for a paraphrase."""
        params = self._lm.variables(params)["params"]
        embedded, length_B = self._before_prompt(params, sources)
        x_BxLxD, layers = self._blocks(params, *embedded)
        logits_BxV = self._after_token(params, self._last(x_BxLxD, length_B), sources.target_lang_B)
        return Prompt(layers, logits_BxV, length_B, sources.target_lang_B)

    def start(
        self, params: Params, prompt: Prompt, keys_BxM: jax.Array, beams: int, steps: int
    ) -> Logits:
        """The cache has room for the longest prompt, so short and long ones can share a batch."""
        size = self._lm.config.data.max_tokens + self._lm.layout.markers + beams * steps
        copies = keys_BxM.shape[1]
        logits_BxV, places = self._first_places(prompt._replace(layers=[]), size, copies, beams)
        return logits_BxV, ([self._widened(own, size, copies) for own in prompt.layers], places)

    def advance(self, params: Params, cache: Cache, *unread: jax.Array) -> Logits:
        params, (layers, places) = self._lm.variables(params)["params"], cache
        (x_BxNxD, contexts), places, language_Bx1 = self._before_token(params, places, *unread)
        x_BxNxD, layers = self._blocks(params, x_BxNxD, contexts, layers)
        return self._after_token(params, x_BxNxD, language_Bx1), (layers, places)

    def log_prob(self, params: Params, pairs: Pairs) -> jax.Array:
        """The second sum of Eq. 3. A model with tags gets the one that it decodes with."""
        params = self._lm.variables(params)["params"]
        embedded, row = self._before_pair(params, pairs)
        return self._after_pair(params, self._blocks(params, *embedded)[0], row)

    def _embed_prompt(self, params: Params, sources: Pairs) -> tuple[Embedded, jax.Array]:
        row = self._lm.layout.prompts(sources)
        return self._embed_row(params, row), jnp.sum(row.pair_BxL >= 0, axis=1)

    def _embed_pair(self, params: Params, pairs: Pairs) -> tuple[Embedded, Row]:
        layout, level = self._lm.layout, difference.asked_level(self._lm.config.decode.difference)
        length = pairs.source_BxS.shape[1] + pairs.target_BxT.shape[1] + layout.markers
        row = layout.rows(pairs, length, scored_at=level)
        return self._embed_row(params, row), row

    def _embed_row(self, params: Params, row: Row) -> Any:
        inputs = row.inputs(self._lm.config.model.visible_source)
        return self._lm.model.apply({"params": params}, *inputs, method="embed")

    def _embed_token(
        self,
        params: Params,
        places: Places,
        parent_BxN: jax.Array,
        token_BxN: jax.Array,
        step_B: jax.Array,
    ) -> tuple[Embedded, Places, jax.Array]:
        """A row's N tokens are rivals for one position, and go into its next N places."""
        _, beams, size = places.seen_BxNxK.shape
        first_place_B = places.prompt_length_B + beams * step_B
        place_BxN = first_place_B[:, None] + jnp.arange(beams)
        seen_BxNxK = jnp.take_along_axis(places.seen_BxNxK, parent_BxN[..., None], axis=1)
        seen_BxNxK |= jnp.arange(size) == place_BxN[..., None]
        position_Bx1 = (places.prompt_length_B + step_B)[:, None]
        language_Bx1 = places.language_B[:, None]
        embedded: Any = self._lm.model.apply(
            {"params": params}, token_BxN, position_Bx1, language_Bx1, seen_BxNxK, method="embed"
        )
        contexts = [context._replace(cache_index=first_place_B) for context in embedded[1]]
        return (embedded[0], contexts), places._replace(seen_BxNxK=seen_BxNxK), language_Bx1

    def _logits(self, params: Params, x: jax.Array, language: jax.Array) -> Any:
        return self._lm.model.apply(
            {"params": params}, method=lambda model: model.logits(model.final_norm(x), language)
        )

    def _target_log_prob(self, params: Params, x_BxLxD: jax.Array, row: Row) -> jax.Array:
        logits_BxLxV = self._logits(params, x_BxLxD, row.language_BxL)
        return sum_log_probs(logits_BxLxV, row.labels_BxL, row.in_target_BxL)


def _last(x_BxLxD: jax.Array, length_B: jax.Array) -> jax.Array:
    return jnp.take_along_axis(x_BxLxD, length_B[:, None, None] - 1, axis=1)[:, 0]


def _widened(layer: LayerCache, size: int, copies: int) -> LayerCache:
    def pad(x_BxGxKxE: jax.Array) -> jax.Array:
        return jnp.pad(x_BxGxKxE, [(0, 0), (0, 0), (0, size - x_BxGxKxE.shape[2]), (0, 0)])

    return repeat_rows(jax.tree.map(pad, layer), copies)


def _first_places(prompt: Prompt, size: int, copies: int, beams: int) -> tuple[jax.Array, Places]:
    prompt_Bx1xK = jnp.arange(size) < prompt.length_B[:, None, None]
    places = Places(prompt.length_B, prompt.language_B, prompt_Bx1xK.repeat(beams, axis=1))
    return repeat_rows((prompt.logits_BxV, places), copies)
