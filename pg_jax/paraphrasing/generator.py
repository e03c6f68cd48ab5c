"""Runs a method's decoder and scorer on token ids, in batches of a few fixed shapes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from pg_jax.data.store import Pairs
from pg_jax.decoding.beam import beam_search
from pg_jax.decoding.sampling import Sampling, sample
from pg_jax.decoding.search import Outputs, Search
from pg_jax.methods import Method, Params
from pg_jax.tokenizers import Tokenizer

# A batch has one of these row counts, and a width that is a power of two or the model's limit.
_FEW_ROWS, _MANY_ROWS = 16, 64
_NARROWEST = 16

Ids = Sequence[int]
Direction = tuple[str, str]


class Draw(NamedTuple):
    ids: list[int]
    score: float  # Log-probability per token.
    finished: bool


class Generator:
    def __init__(self, method: Method, tokenizer: Tokenizer, max_tokens: int):
        self._method, self._tokenizer, self._max_tokens = method, tokenizer, max_tokens
        self._decode = jax.jit(self._decode_batch, static_argnames="beams")
        self._log_prob = jax.jit(method.log_prob)

    def draw(
        self,
        params: Params,
        sources: Sequence[Ids],
        direction: Direction,
        seeds: Sequence[int],
        sampling: Sampling,
        beams: int = 0,
    ) -> list[list[Draw]]:
        """For each source: one sample from its own 32-bit seed, or with `beams` that many."""

        def run(rows: list[int], width: int) -> Outputs:
            pairs = self._pairs([sources[i] for i in rows], [[]] * len(rows), direction, width)
            seed_B = np.array([seeds[i] for i in rows], np.uint32)
            return self._decode(params, pairs, seed_B, sampling, beams=beams)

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
            for outputs in self._in_batches([len(ids) for ids in sources], run)
        ]

    def score(
        self, params: Params, sources: Sequence[Ids], targets: Sequence[Ids], direction: Direction
    ) -> list[float]:
        """log P(target | source) per token, the end included."""

        def run(rows: list[int], width: int) -> jax.Array:
            batch = [sources[i] for i in rows], [targets[i] for i in rows]
            return self._log_prob(params, self._pairs(*batch, direction, width))

        lengths = [max(len(s), len(t)) for s, t in zip(sources, targets, strict=True)]
        totals = self._in_batches(lengths, run)
        return [float(total) / (len(ids) + 1) for total, ids in zip(totals, targets, strict=True)]

    def _decode_batch(
        self, params: Params, sources: Pairs, seed_B: jax.Array, sampling: Sampling, beams: int
    ) -> Outputs:
        search = Search(
            functools.partial(self._method.next_logits, params),
            self._max_tokens + 1,
            self._tokenizer.eos,
            self._tokenizer.never_generated,
        )
        keys_Bx2 = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed)))(seed_B)
        logits_BxV, cache = self._method.prefill(params, sources, keys_Bx2[:, 0], search.steps)
        if beams:
            return beam_search(search, logits_BxV, cache, beams)
        return sample(search, logits_BxV, cache, keys_Bx2[:, 1], sampling)

    def _in_batches(self, lengths: list[int], run: Callable[[list[int], int], Any]) -> list[Any]:
        """Calls `run(rows, width)` on rows of similar length; returns its result for each row."""
        by_width = defaultdict(list)
        for row in sorted(range(len(lengths)), key=lengths.__getitem__):
            power_of_two = 1 << (max(lengths[row], _NARROWEST) - 1).bit_length()
            by_width[min(power_of_two, self._max_tokens)].append(row)
        results: list[Any] = [None] * len(lengths)
        for width, all_rows in by_width.items():
            size = _FEW_ROWS if len(all_rows) <= _MANY_ROWS else _MANY_ROWS
            for start in range(0, len(all_rows), size):
                rows = all_rows[start : start + size]
                batch = jax.device_get(run(rows + rows[:1] * (size - len(rows)), width))
                for place, row in enumerate(rows):
                    results[row] = jax.tree.map(lambda array, place=place: array[place], batch)
        return results

    def _pairs(
        self, sources: Sequence[Ids], targets: Sequence[Ids], direction: Direction, width: int
    ) -> Pairs:
        def side(sentences: Sequence[Ids], language: str) -> tuple[np.ndarray, ...]:
            return (
                np.array([[*ids] + [0] * (width - len(ids)) for ids in sentences], np.int32),
                np.array([len(ids) for ids in sentences], np.int32),
                np.full(len(sentences), self._tokenizer.languages.index(language), np.int32),
            )

        return Pairs(*side(sources, direction[0]), *side(targets, direction[1]))
