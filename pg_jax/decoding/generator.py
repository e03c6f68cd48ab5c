"""Runs a method's decoder and scorer on token ids."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.data.store import Pairs
from pg_jax.decoding import beam, sampling
from pg_jax.decoding.batching import by_width, filled, in_batches, padded
from pg_jax.decoding.refilling import UnderWay, is_few, refilled
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.search import Outputs, Search, SharedPrompt
from pg_jax.decoding.steering import Guide, Lexicon, Steering, steer, steer_first
from pg_jax.parallel import sharding
from pg_jax.text.tokenizers import Tokenizer

Ids = Sequence[int]
Direction = tuple[str, str]
Params = Any

_FEWEST_ROWS = 4  # On a CPU, fewer take as long: the time goes to reading the weights.
# XLA hands large arrays to a library that rounds differently. This gives it the products alone.
_SAME_AT_EVERY_SIZE = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


class Decoder(Protocol):
    """What search needs of a model. `Method` explains each part."""

    @property
    def prefill(self) -> Callable[..., tuple[jax.Array, Any]]: ...
    @property
    def next_logits(self) -> Callable[..., tuple[jax.Array, Any]]: ...
    @property
    def log_prob(self) -> Callable[..., jax.Array]: ...
    @property
    def shared_prompt(self) -> SharedPrompt | None: ...
    @property
    def difference_tag(self) -> Callable[[float], Ids]: ...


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
    difference: float = 0.0  # What to ask of a model that has learned it.


class Prompts(NamedTuple):
    sources: Any  # `Pairs`, or what the model's `shared_prompt` has made of them.
    seed_B: np.ndarray  # B is a multiple of the number of sources.
    guides: Guide | None


class Generator:
    def __init__(
        self,
        method: Decoder,
        tokenizer: Tokenizer,
        max_tokens: int,
        shrinks: bool,
        layout: sharding.RowLayout | None = None,
    ):
        """With `shrinks`, a few inputs are decoded in a small batch and not in a padded one.

        That is for int8 on a CPU, where a row's results are the same in a batch of any size.
        """
        self._method, self._tokenizer, self._max_tokens = method, tokenizer, max_tokens
        self._shrinks, self._layout = shrinks, layout or sharding.row_layout()
        rows = self._layout.sharding
        self._begin = jax.jit(self._first_tokens, out_shardings=rows, static_argnames="beams")
        self._extend = jax.jit(
            self._more_tokens,
            out_shardings=rows,
            donate_argnames="batch",
            compiler_options=_SAME_AT_EVERY_SIZE if shrinks else None,
        )
        self._log_prob = jax.jit(method.log_prob)
        read = method.shared_prompt.read if method.shared_prompt else lambda _, sources: sources
        self._read = jax.jit(read, out_shardings=rows)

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
        steering = Steering(how.lexicon, how.alpha) if how.lexicon else None
        places, *_ = sizes = self._batch_sizes(len(sources), how)
        copies = math.gcd(how.copies, how.batch_size)
        # A prompt is many tokens, so a few make a large enough batch. Where the batch may shrink,
        # each is read alone, as attention over a prompt rounds differently in another shape.
        read_at_once = copies * (1 if self._shrinks else max(places // 4 // copies, 1))
        read_at_once, spread = read_at_once * self._layout.parts, self._layout.put

        # Only a prompt that was read alone comes again in the same company.
        kept = already_read if self._shrinks and already_read is not None else None

        one_language = len(set(how.direction)) == 1
        tag = tuple(self._method.difference_tag(how.difference)) if one_language else ()

        def read(distinct: tuple[Ids, ...], width: int) -> Any:
            known, key = {} if kept is None else kept, (distinct, how.direction, tag)
            if key not in known:
                pairs = self._pairs(distinct, [tag] * len(distinct), how.direction, width)
                known[key] = self._read(params, spread(pairs))
            return known[key]

        def begun(batches: dict[int, list[list[int]]]) -> Iterator[tuple[dict, UnderWay]]:
            for width, rows in ((w, rows) for w in batches for rows in batches[w]):
                whole = filled(rows, read_at_once)
                distinct = tuple(tuple(sources[i]) for i in whole[::copies])
                own = [guides[i] for i in whole] if steering else None
                stacked = Guide(*map(np.stack, zip(*own, strict=True))) if own else None
                prompts = Prompts(
                    read(distinct, width), np.array([seeds[i] for i in whole], np.uint32), stacked
                )
                fresh = self._begin(params, spread(prompts), steering, how.sampling, how.beams)
                yield dict(enumerate(rows)), fresh

        def extend(batch: UnderWay, until: int) -> UnderWay:
            return self._extend(params, batch, steering, how.sampling, until)

        batches = by_width([len(ids) for ids in sources], self._max_tokens, read_at_once)
        groups = [batches] if self._method.shared_prompt else [{w: batches[w]} for w in batches]
        sizes = [size * self._layout.parts for size in sizes]
        found = dict(pair for group in groups for pair in refilled(begun(group), extend, sizes))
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

    def _batch_sizes(self, inputs: int, how: Decoding) -> list[int]:
        """The places on each device: in a full batch, and then in one for a few inputs."""
        full, small = (max(rows // (how.beams or 1), 1) for rows in (how.batch_size, _FEWEST_ROWS))
        if not self._shrinks or full <= small:
            return [full]
        return [small] if inputs <= small or is_few(inputs, full) else [full, small]

    def _draws(self, outputs: Outputs) -> list[Draw]:
        draws = [
            Draw(
                tokens[: min(length - ended, self._max_tokens)].tolist(),
                float(total / length),
                bool(ended),
            )
            for tokens, length, total, ended in zip(*outputs, strict=True)
            if np.isfinite(total)  # More beams than there are outputs leaves some impossible.
        ]
        return sorted(draws, key=lambda draw: (not draw.finished, -draw.score))

    def _first_tokens(
        self, params: Params, prompts: Prompts, steering: Steering | None, how: Sampling, beams: int
    ) -> UnderWay:
        keys_Bx2 = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed)))(prompts.seed_B)
        sources, shared = prompts.sources, self._method.shared_prompt
        search, steps = self._search(params, steering, bool(beams)), self._max_tokens + 1
        keys_SxN = keys_Bx2[:, 0].reshape(len(jax.tree.leaves(sources)[0]), -1)
        if beams and shared:
            logits_BxV, cache = shared.start_beams(params, sources, beams)
        elif shared:
            logits_BxV, cache = shared.start_samples(params, sources, keys_SxN.shape[1])
        else:
            logits_BxV, cache = self._method.prefill(params, sources, keys_SxN, steps)
            cache = beam.copy_for_each_beam(cache, beams) if beams else cache
        if steering and prompts.guides:
            bias_BxV, progress = steer_first(steering, prompts.guides, self._tokenizer.eos)
            logits_BxV += bias_BxV
            cache = cache, beam.copy_for_each_beam(progress, beams) if beams else progress
        if beams:
            return beam.begin(search, logits_BxV, cache, beams)
        return sampling.begin(search, logits_BxV, cache, keys_Bx2[:, 1], how)

    def _more_tokens(
        self, params: Params, batch: UnderWay, steering: Steering | None, how: Sampling, until: int
    ) -> UnderWay:
        if isinstance(batch, beam.Beams):
            return beam.extend(self._search(params, steering, beams=True), batch, until)
        return sampling.extend(self._search(params, steering, beams=False), batch, how, until)

    def _search(self, params: Params, steering: Steering | None, beams: bool) -> Search:
        eos, shared = self._tokenizer.eos, self._method.shared_prompt
        adapted: Any = beam.by_copying if beams else lambda function: function
        next_logits = adapted(functools.partial(self._method.next_logits, params))
        if beams and shared:
            next_logits = functools.partial(shared.next_beam_logits, params)
        if steering:
            next_logits = _added(next_logits, adapted(steer(steering, eos)))
        return Search(next_logits, self._max_tokens + 1, eos, self._tokenizer.never_generated)

    def _pairs(
        self, sources: Sequence[Ids], targets: Sequence[Ids], direction: Direction, width: int
    ) -> Pairs:
        def side(sentences: Sequence[Ids], language: str) -> tuple[np.ndarray, ...]:
            index = self._tokenizer.languages.index(language)
            return *padded(sentences, width), np.full(len(sentences), index, np.int32)

        source_language, target_language = direction
        return Pairs(*side(sources, source_language), *side(targets, target_language))


def _added(next_logits: Callable[..., Any], next_bias: Callable[..., Any]) -> Callable[..., Any]:
    """Two decoders as one, whose cache is the pair of theirs."""

    def both(caches: tuple[Any, Any], *tokens_and_steps: jax.Array) -> tuple[jax.Array, Any]:
        cache, progress = caches
        logits, cache = next_logits(cache, *tokens_and_steps)
        bias, progress = next_bias(progress, *tokens_and_steps)
        return jnp.add(logits, bias), (cache, progress)

    return both
