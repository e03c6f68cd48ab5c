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
from pg_jax.decoding.steering import Guide, Lexicon, NextLogits, Steering, steer
from pg_jax.methods import Method, Params
from pg_jax.tokenizers import Tokenizer
from pg_jax.training import sharding

_NARROWEST = 16  # A batch's width is a power of two from here up, or the model's limit.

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


class Generator:
    def __init__(self, method: Method, tokenizer: Tokenizer, max_tokens: int):
        self._method, self._tokenizer, self._max_tokens = method, tokenizer, max_tokens
        self._decode = jax.jit(self._decode_batch, static_argnames="beams")
        self._log_prob = jax.jit(method.log_prob)
        self._by_row = sharding.by_row(sharding.local_mesh())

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
            pairs = self._pairs([sources[i] for i in rows], [[]] * len(rows), how.direction, width)
            seed_B, steering = np.array([seeds[i] for i in rows], np.uint32), None
            if how.lexicon:
                stacked = Guide(*map(np.stack, zip(*(guides[i] for i in rows), strict=True)))
                steering = Steering(how.lexicon, self._spread(stacked), how.alpha)
            batch = self._spread((pairs, seed_B))
            return self._decode(params, *batch, how.sampling, steering, beams=how.beams)

        rows_each = max(how.batch_size // max(how.beams, 1), 1)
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
            for outputs in self._in_batches([len(ids) for ids in sources], rows_each, run)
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
            return self._log_prob(params, self._spread(self._pairs(*batch, direction, width)))

        lengths = [max(len(s), len(t)) for s, t in zip(sources, targets, strict=True)]
        totals = self._in_batches(lengths, batch_size, run)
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
        logits_BxV, cache = self._method.prefill(params, sources, keys_Bx2[:, 0], steps)
        next_logits: NextLogits = functools.partial(self._method.next_logits, params)
        if steering:
            next_logits, logits_BxV, cache = steer(steering, next_logits, logits_BxV, cache, eos)
        search = Search(next_logits, steps, eos, self._tokenizer.never_generated)
        if beams:
            return beam_search(search, logits_BxV, cache, beams)
        return sample(search, logits_BxV, cache, keys_Bx2[:, 1], sampling)

    def _in_batches(
        self, lengths: list[int], rows_each: int, run: Callable[[list[int], int], Any]
    ) -> list[Any]:
        """Calls `run(rows, width)` on rows of similar length; returns its result for each row.

        A row's batch has a shape that no other row affects, and so its sums round the same way.
        """
        by_width = defaultdict(list)
        for row in sorted(range(len(lengths)), key=lengths.__getitem__):
            power_of_two = 1 << (max(lengths[row], _NARROWEST) - 1).bit_length()
            by_width[min(power_of_two, self._max_tokens)].append(row)
        results: list[Any] = [None] * len(lengths)
        size = rows_each * self._by_row.num_devices
        for width, all_rows in by_width.items():
            for start in range(0, len(all_rows), size):
                rows = all_rows[start : start + size]
                batch = jax.device_get(run(rows + rows[:1] * (size - len(rows)), width))
                each = zip(*batch, strict=True) if isinstance(batch, tuple) else batch
                for row, result in zip(rows, each, strict=False):
                    results[row] = result
        return results

    def _spread(self, batch: Any) -> Any:
        return jax.device_put(batch, self._by_row)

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
