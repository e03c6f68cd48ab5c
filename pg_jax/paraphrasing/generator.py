"""Runs a method's decoder and scorer on token ids."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from pg_jax.data.store import Pairs
from pg_jax.decoding.beam import beam_search
from pg_jax.decoding.sampling import Sampling, sample
from pg_jax.decoding.search import Outputs, Search
from pg_jax.decoding.steering import Guide, Lexicon, NextLogits, Steering, steer
from pg_jax.methods import Method, Params
from pg_jax.paraphrasing.batching import in_batches, padded, spread
from pg_jax.tokenizers import Tokenizer

Ids = Sequence[int]
Direction = tuple[str, str]


class Draw(NamedTuple):
    ids: list[int]
    score: float  # Log-probability per token.
    finished: bool


class Decoding(NamedTuple):
    direction: Direction
    sampling: Sampling
    beams: int
    batch_size: int  # Rows on each device.
    lexicon: Lexicon | None = None  # With one, each source needs a guide.
    alpha: float = 0.0
    copies: int = 1  # Each source comes this many times running, and is read once.


class Generator:
    def __init__(self, method: Method, tokenizer: Tokenizer, max_tokens: int):
        self._method, self._tokenizer, self._max_tokens = method, tokenizer, max_tokens
        self._decode = jax.jit(self._decode_batch, static_argnames="beams")
        self._log_prob = jax.jit(method.log_prob)

    def draw(
        self,
        params: Params,
        sources: Sequence[Ids],
        seeds: Sequence[int],
        guides: Sequence[Guide],
        how: Decoding,
    ) -> list[list[Draw]]:
        """For each source: one sample from its own 32-bit seed, or its beams."""

        def run(rows: list[int], width: int) -> Outputs:
            distinct = [sources[i] for i in rows[:: how.copies]]
            pairs = self._pairs(distinct, [[]] * len(distinct), how.direction, width)
            seed_B, steering = np.array([seeds[i] for i in rows], np.uint32), None
            if how.lexicon:
                stacked = Guide(*map(np.stack, zip(*(guides[i] for i in rows), strict=True)))
                steering = Steering(how.lexicon, spread(stacked), how.alpha)
            batch = spread((pairs, seed_B))
            return self._decode(params, *batch, how.sampling, steering, beams=how.beams)

        rows_each = max(how.batch_size // max(how.beams, 1), 1)
        lengths = [len(ids) for ids in sources]
        return [
            [
                Draw(
                    tokens[: min(length - ended, self._max_tokens)].tolist(),
                    float(total / length),
                    bool(ended),
                )
                for tokens, length, total, ended in zip(*outputs, strict=True)
                if np.isfinite(total)  # More beams than there are outputs leaves some impossible.
            ]
            for outputs in in_batches(lengths, self._max_tokens, rows_each, run)
        ]

    def score(
        self,
        params: Params,
        sources: Sequence[Ids],
        targets: Sequence[Ids],
        direction: Direction,
        batch_size: int,
    ) -> list[float]:
        """log P(target | source) per token, the end included."""

        def run(rows: list[int], width: int) -> jax.Array:
            batch = [sources[i] for i in rows], [targets[i] for i in rows]
            return self._log_prob(params, spread(self._pairs(*batch, direction, width)))

        lengths = [max(len(s), len(t)) for s, t in zip(sources, targets, strict=True)]
        totals = in_batches(lengths, self._max_tokens, batch_size, run)
        return [float(total) / (len(ids) + 1) for total, ids in zip(totals, targets, strict=True)]

    def _decode_batch(
        self,
        params: Params,
        sources: Pairs,
        seed_B: jax.Array,
        sampling: Sampling,
        steering: Steering | None,
        beams: int,
    ) -> Outputs:
        steps, eos = self._max_tokens + 1, self._tokenizer.eos
        keys_Bx2 = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed)))(seed_B)
        keys_SxN = keys_Bx2[:, 0].reshape(len(sources.source_BxS), -1)
        logits_BxV, cache = self._method.prefill(params, sources, keys_SxN, steps)
        next_logits: NextLogits = functools.partial(self._method.next_logits, params)
        if steering:
            next_logits, logits_BxV, cache = steer(steering, next_logits, logits_BxV, cache, eos)
        search = Search(next_logits, steps, eos, self._tokenizer.never_generated)
        if beams:
            return beam_search(search, logits_BxV, cache, beams)
        return sample(search, logits_BxV, cache, keys_Bx2[:, 1], sampling)

    def _pairs(
        self, sources: Sequence[Ids], targets: Sequence[Ids], direction: Direction, width: int
    ) -> Pairs:
        def side(sentences: Sequence[Ids], language: str) -> tuple[np.ndarray, ...]:
            index = self._tokenizer.languages.index(language)
            return *padded(sentences, width), np.full(len(sentences), index, np.int32)

        return Pairs(*side(sources, direction[0]), *side(targets, direction[1]))
