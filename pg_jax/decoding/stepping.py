"""Takes a batch's outputs one token further: the model gives logits, and a search chooses.

The loop around these steps runs on the host. So no device waits for another, and the model's
programs are the same for every way of choosing.
"""

import dataclasses
from typing import Any, NamedTuple

import jax

from pg_jax.decoding import beam, sampling, steering
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.search import Outputs, Search, written
from pg_jax.decoding.steering import Guide, Penalty, Progress
from pg_jax.method import Cache, Decoder, Jit, Params


class Prompts(NamedTuple):
    sources: Any  # What the decoder's `read` has made of them.
    seed_B: Any  # B is a multiple of the number of sources.
    guides: Guide | None


class Chosen(NamedTuple):
    outputs: Outputs
    unread: tuple[jax.Array, ...]  # Each beam's parent and last token, and each row's step.
    seed_B: jax.Array
    guides: Guide | None  # Without them, nothing steers.
    progress: Progress | None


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
        self._model_keys = jit(
            lambda seed_B, rows: _keys(seed_B, 0).reshape(rows, -1), static_argnums=1
        )
        self._first = jit(self._before_the_first, static_argnums=2)
        self._choose = jit(self._chosen, static_argnums=4)

    def begin(
        self, params: Params, prompts: Prompts, penalty: Penalty | None, how: Sampling, beams: int
    ) -> UnderWay:
        """Chooses the first tokens."""
        (sources, seed_B, _), each = prompts, beams or 1
        keys_SxM = self._model_keys(seed_B, len(jax.tree.leaves(sources)[0]))
        logits_BxV, cache = self.decoder.start(params, sources, keys_SxM, each, self._search.steps)
        first = self._first(logits_BxV, prompts._replace(sources=None), each)
        return UnderWay(cache, self._choose(*first, penalty, how, beams))

    def step(
        self, params: Params, batch: UnderWay, penalty: Penalty | None, how: Sampling, beams: int
    ) -> UnderWay:
        """It uses up the batch's cache."""
        logits_BxNxV, cache = self.decoder.advance(params, batch.cache, *batch.chosen.unread)
        old = batch.chosen._replace(unread=())
        return UnderWay(cache, self._choose(logits_BxNxV, old, penalty, how, beams))

    def _before_the_first(
        self, logits_BxV: jax.Array, prompts: Prompts, each: int
    ) -> tuple[jax.Array, Chosen]:
        """It gives the first choice the shapes of the later ones, so that one program makes all."""
        (_, seed_B, guides), logits_BxNxV = prompts, logits_BxV[:, None].repeat(each, axis=1)
        outputs = self._search.no_outputs(len(seed_B), each)
        progress = steering.start(guides, each) if guides else None
        return logits_BxNxV, Chosen(outputs, (), seed_B, guides, progress)

    def _chosen(
        self,
        logits_BxNxV: jax.Array,
        old: Chosen,
        penalty: Penalty | None,
        how: Sampling,
        beams: int,
    ) -> Chosen:
        search, (outputs, _, seed_B, guides, progress) = self._search, old
        steered_BxNxV, words = logits_BxNxV, logits_BxNxV.shape[-1]
        if guides and progress:
            steered_BxNxV += steering.bias(penalty, guides, progress, words, search.eos)
        if beams:
            choice = beam.choose(search, outputs, steered_BxNxV)
        else:
            choice = sampling.choose(search, outputs, steered_BxNxV, _keys(seed_B, 1), how)
        outputs, step = search.extended(outputs, choice, logits_BxNxV), choice[:2]
        if guides and progress:
            progress = steering.advance(penalty, guides, progress, *step)
        return Chosen(outputs, (*step, written(outputs) - 1), seed_B, guides, progress)


def _keys(seed_B: jax.Array, use: int) -> jax.Array:
    """A seed has one key for the model, and one for sampling."""
    return jax.vmap(lambda seed: jax.random.split(jax.random.key(seed))[use])(seed_B)
