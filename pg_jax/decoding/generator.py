"""Runs a method's decoder and scorer on token ids."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from pg_jax.data.store import Pairs
from pg_jax.decoding.batching import by_width, filled, in_batches, padded
from pg_jax.decoding.refilling import refilled
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.search import Outputs, Search
from pg_jax.decoding.steering import Guide, Penalty
from pg_jax.decoding.stepping import Prompts, Stepper, UnderWay
from pg_jax.method import Method, Params
from pg_jax.parallel import sharding
from pg_jax.parallel.compilation_cache import QUICK_TO_COMPILE
from pg_jax.text.tokenizers import Tokenizer

Ids = Sequence[int]
Direction = tuple[str, str]

_FEWEST_ROWS = 4  # On a CPU, fewer take as long: the time goes to reading the weights.
_WIDTH_STEP = 8  # Of a prompt that is read alone. Its padding costs as much as its text.
_SHRINKING = 4  # Each size of batch compiles, so they are this far apart.
_MOST_ROWS = 1024  # A lone sentence takes a whole batch on an accelerator, and would wait longer.
_MEMORY_SHARE = 0.5  # The rest is for a judge, and for what XLA needs besides.
# XLA hands large arrays to a library that rounds differently. This gives it the products alone.
_SAME_AT_EVERY_SIZE = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


class Draw(NamedTuple):
    ids: list[int]
    score: float  # Log-probability per token.
    finished: bool
    unsteered: float = 0.0  # The whole log-probability, by the model alone.


class Decoding(NamedTuple):
    direction: Direction
    sampling: Sampling
    beams: int
    batch_size: int  # Rows on each device.
    penalty: Penalty | None = None  # With one, each source needs a guide.
    copies: int = 1  # Each source comes this many times running, and is read once.
    difference: float = 0.0  # What to ask of a model that has learned it.


class Generator:
    def __init__(
        self,
        method: Method,
        tokenizer: Tokenizer,
        max_tokens: int,
        shrinks: bool,
        layout: sharding.RowLayout | None = None,
    ):
        """With `shrinks`, a few inputs are decoded in a small batch and not in a padded one.

        That is for int8 on a CPU, where a row's results are the same in a batch of any size.
        """
        assert method.decoder and method.log_prob, "A judge writes no text."
        self._tokenizer, self._max_tokens = tokenizer, max_tokens
        self._shrinks, self._layout = shrinks, layout or sharding.row_layout()
        options = _SAME_AT_EVERY_SIZE | QUICK_TO_COMPILE if shrinks else None
        jit = functools.partial(
            jax.jit, out_shardings=self._layout.sharding, compiler_options=options
        )
        search = Search(max_tokens + 1, tokenizer.eos, tokenizer.never_generated)
        self._stepper, self._plain_decoder = Stepper(method.decoder, search, jit), method.decoder
        self._log_prob = method.log_prob if method.decoder.in_pieces else jax.jit(method.log_prob)

    def wording_tag(self, difference: float) -> tuple[int, ...]:
        """It is empty for a model that has not learned any."""
        return tuple(self._plain_decoder.difference_tag(difference))

    def draw(
        self,
        params: Params,
        sources: Sequence[Ids],
        seeds: Sequence[int],
        guides: Sequence[Guide],
        how: Decoding,
        already_read: dict[Any, Any] | None = None,
    ) -> list[list[Draw]]:
        """For each source: one sample from its own 32-bit seed, or its beams, the best first.

        A caller that may draw for these sources again gives a dictionary to keep their prompts in.
        """
        decoder = self._stepper.decoder
        choosing = self._layout.everywhere(how.penalty), how.sampling, how.beams
        places, *_ = sizes = self._batch_sizes(len(sources), how)
        copies = math.gcd(how.copies, how.batch_size)
        # A prompt is many tokens, so a few make a large enough batch. Where the batch may shrink,
        # each is read alone, as attention over a prompt rounds differently in another shape.
        read_at_once = copies * (1 if self._shrinks else max(places // 4 // copies, 1))
        read_at_once, spread = read_at_once * self._layout.parts, self._layout.put

        # Only a prompt that was read alone comes again in the same company.
        kept = already_read if self._shrinks and already_read is not None else None

        one_language = len(set(how.direction)) == 1
        tag = self.wording_tag(how.difference) if one_language else ()

        def read(distinct: tuple[Ids, ...], width: int) -> Any:
            known, key = {} if kept is None else kept, (distinct, how.direction, tag)
            if key not in known:
                pairs = self._pairs(distinct, [tag] * len(distinct), how.direction, width)
                known[key] = decoder.read(params, spread(pairs))
            return known[key]

        def begun() -> Iterator[tuple[dict, UnderWay]]:
            lengths = [len(ids) for ids in sources]
            batches = by_width(lengths, self._max_tokens, read_at_once, _WIDTH_STEP * self._shrinks)
            for width, rows in batches:
                whole = filled(rows, read_at_once)
                distinct = tuple(tuple(sources[i]) for i in whole[::copies])
                own = guides and [guides[i] for i in whole]
                stacked = Guide(*map(np.stack, zip(*own, strict=True))) if own else None
                seed_B = np.array([seeds[i] for i in whole], np.uint32)
                prompts = Prompts(read(distinct, width), *spread((seed_B, stacked)))
                yield dict(enumerate(rows)), self._stepper.begin(params, prompts, *choosing)

        def step(batch: UnderWay) -> UnderWay:
            return self._stepper.step(params, batch, *choosing)

        # Sources of different widths share a batch, unless their caches differ in shape.
        groups = itertools.groupby(begun(), lambda new: [x.shape for x in jax.tree.leaves(new[1])])
        sizes = [size * self._layout.parts for size in sizes]
        found = dict(pair for _, group in groups for pair in refilled(group, step, sizes))
        return [self._draws(found[row]) for row in range(len(sources))]

    def score(
        self,
        params: Params,
        sources: Sequence[Ids],
        targets: Sequence[Ids],
        direction: Direction,
        batch_size: int,
        width_step: int = 0,
    ) -> list[float]:
        """log P(target | source) per token, the end included. `by_width` explains the step."""

        def run(rows: list[int], width: int) -> jax.Array:
            batch = [sources[i] for i in rows], [targets[i] for i in rows]
            return self._log_prob(params, self._layout.put(self._pairs(*batch, direction, width)))

        lengths = [max(len(s), len(t)) for s, t in zip(sources, targets, strict=True)]
        rows_each = _FEWEST_ROWS if self._shrinks else max(batch_size // 4, 1)
        totals = in_batches(
            lengths, self._max_tokens, rows_each, run, width_step, self._layout.parts
        )
        return [float(total) / (len(ids) + 1) for total, ids in zip(totals, targets, strict=True)]

    def rows_that_fit(self, params: Params, memory: int) -> int:
        """A batch size for a device with so many bytes to spare: a power of two."""
        decoder, language = self._plain_decoder, self._tokenizer.languages[0]

        def one_row(params: Params) -> Any:
            prompt = decoder.read(
                params, self._pairs([[]], [[]], (language,) * 2, self._max_tokens)
            )
            keys_1x1 = jax.random.split(jax.random.key(0), (1, 1))
            return decoder.start(params, prompt, keys_1x1, 1, self._max_tokens + 1)

        logits, cache = (
            sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(part))
            for part in jax.eval_shape(one_row, params)
        )
        # Scoring has a quarter of the rows, each with logits for two sentences, and their softmax.
        rows = _MEMORY_SHARE * memory // (2 * cache + self._max_tokens * logits)
        return min(1 << int(max(rows, _FEWEST_ROWS)).bit_length() - 1, _MOST_ROWS)

    def _batch_sizes(self, inputs: int, how: Decoding) -> list[int]:
        """The places on each device: in the first batch, and in those for its last inputs."""
        full, least = (max(rows // (how.beams or 1), 1) for rows in (how.batch_size, _FEWEST_ROWS))
        sizes = [full]
        while self._shrinks and sizes[-1] > least:
            sizes.append(max(sizes[-1] // _SHRINKING, least))
        return [size for size in sizes[:-1] if inputs > size // 2] + sizes[-1:]

    def _draws(self, outputs: Outputs) -> list[Draw]:
        draws = [
            Draw(
                tokens[: min(length - ended, self._max_tokens)].tolist(),
                float(total / length),
                bool(ended),
                float(unsteered),
            )
            for tokens, length, total, unsteered, ended in zip(*outputs, strict=True)
            if np.isfinite(total)  # More beams than there are outputs leaves some impossible.
        ]
        return sorted(draws, key=lambda draw: (not draw.finished, -draw.score))

    def _pairs(
        self, sources: Sequence[Ids], targets: Sequence[Ids], direction: Direction, width: int
    ) -> Pairs:
        def side(sentences: Sequence[Ids], language: str) -> tuple[np.ndarray, ...]:
            index = self._tokenizer.languages.index(language)
            return *padded(sentences, width), np.full(len(sentences), index, np.int32)

        source_language, target_language = direction
        return Pairs(*side(sources, source_language), *side(targets, target_language))
