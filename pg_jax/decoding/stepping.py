"""Takes a batch's outputs one token further: the model gives logits, and a search chooses.

The loop around these steps runs on the host. So no device waits for another, and the model's
programs are the same for every way of choosing.
"""

import dataclasses
from typing import Any, NamedTuple

import jax

from pg_jax.decoding import beam, sampling
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.search import Outputs, Search, written
from pg_jax.decoding.steering import Guide, Steering, steerer
from pg_jax.method import Cache, Decoder, Jit, Params


class Prompts(NamedTuple):
    sources: Any  # What the decoder's `read` has made of them.
    seed_B: Any  # B is a multiple of the number of sources.
    guides: Guide | None


class Chosen(NamedTuple):
    outputs: Outputs
    unread: tuple[jax.Array, ...]  # Each beam's parent and last token, and each row's step.
    seed_B: jax.Array
    progress: Cache  # Of steering, if there is any.


class UnderWay(NamedTuple):
    """Every array has a row for each input. Inputs may differ in step."""

    cache: Cache
    chosen: Chosen


def compiled(decoder: Decoder, jit: Jit) -> Decoder:
    if decoder.in_pieces:
        return decoder.in_pieces(jit)
    return dataclasses.replace(
        decoder,
        read=jit(decoder.read),
        start=jit(decoder.start, static_argnums=(3, 4)),
        advance=jit(decoder.advance, donate_argnums=1),
    )


class Stepper:
    """With `beams` at 0, it samples."""

    def __init__(self, decoder: Decoder, search: Search, jit: Jit):
        self.decoder, self._search = compiled(decoder, jit), search
        self._steerer = steerer(search.eos)
        self._model_keys = jit(
            lambda seed_B, rows: _keys(seed_B, 0).reshape(rows, -1), static_argnums=1
        )
        self._first = jit(self._before_the_first, static_argnums=4)
        self._bias = jit(self._steerer.advance)
        self._choose = jit(self._chosen, static_argnums=4)

    def begin(
        self, params: Params, prompts: Prompts, steering: Steering | None, how: Sampling, beams: int
    ) -> UnderWay:
        """Chooses the first tokens."""
        (sources, seed_B, guides), each = prompts, beams or 1
        keys_SxM = self._model_keys(seed_B, len(jax.tree.leaves(sources)[0]))
        logits_BxV, cache = self.decoder.start(params, sources, keys_SxM, each, self._search.steps)
        logits_BxNxV, bias_BxNxV, outputs, progress = self._first(
            logits_BxV, seed_B, guides, steering, each
        )
        outputs, unread = self._choose(logits_BxNxV, bias_BxNxV, (outputs, seed_B), how, beams)
        return UnderWay(cache, Chosen(outputs, unread, seed_B, progress))

    def step(
        self, params: Params, batch: UnderWay, steering: Steering | None, how: Sampling, beams: int
    ) -> UnderWay:
        """It uses up the batch's cache."""
        (outputs, unread, seed_B, progress), bias_BxNxV = batch.chosen, None
        logits_BxNxV, cache = self.decoder.advance(params, batch.cache, *unread)
        if steering:
            bias_BxNxV, progress = self._bias(steering, progress, *unread)
        outputs, unread = self._choose(logits_BxNxV, bias_BxNxV, (outputs, seed_B), how, beams)
        return UnderWay(cache, Chosen(outputs, unread, seed_B, progress))

    def _before_the_first(
        self,
        logits_BxV: jax.Array,
        seed_B: jax.Array,
        guides: Guide | None,
        steering: Steering | None,
        each: int,
    ) -> tuple[Any, ...]:
        """It gives the first choice the shapes of the later ones, so that one program makes all."""
        bias_BxV, progress = None, None
        if steering:
            bias_BxV, progress = self._steerer.start(steering, guides, seed_B, each, 0)
        by_beam = jax.tree.map(lambda x: x[:, None].repeat(each, axis=1), (logits_BxV, bias_BxV))
        return *by_beam, self._search.no_outputs(len(seed_B), each), progress

    def _chosen(
        self,
        logits_BxNxV: jax.Array,
        bias_BxNxV: jax.Array | None,
        rows: tuple[Outputs, jax.Array],
        how: Sampling,
        beams: int,
    ) -> tuple[Outputs, tuple[jax.Array, ...]]:
        search, (old, seed_B) = self._search, rows
        steered_BxNxV = logits_BxNxV if bias_BxNxV is None else logits_BxNxV + bias_BxNxV
        if beams:
            choice = beam.choose(search, old, steered_BxNxV)
        else:
            choice = sampling.choose(search, old, steered_BxNxV, _keys(seed_B, 1), how)
        outputs = search.extended(old, choice, logits_BxNxV)
        return outputs, (choice.parent_BxN, choice.token_BxN, written(outputs) - 1)


def _keys(seed_B: jax.Array, use: int) -> jax.Array:
    """A seed has one key for the model, and one for sampling."""
    return jax.vmap(lambda seed: jax.random.split(jax.random.key(seed))[use])(seed_B)
