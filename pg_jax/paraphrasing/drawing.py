"""Draws a model's outputs for sentences: steered, and through another language if asked."""

import functools
import itertools
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from pg_jax.decoding.generator import Decoding, Draw, Generator
from pg_jax.decoding.guides import Guides
from pg_jax.decoding.steering import Guide, Penalty
from pg_jax.judge import checks
from pg_jax.method import Params
from pg_jax.paraphrasing.options import Options
from pg_jax.text import spans
from pg_jax.text.tokenizers import Pretrained, Tokenizer

SAMPLES_READ_ONCE = 4  # This many samples of a sentence share one reading of its prompt.
_ALPHA_AT_FULL_DIFFERENCE = 0.25


class Source(NamedTuple):
    text: str
    ids: list[int]
    guide: Guide | None
    keep: Sequence[str] = ()


class Attempt(NamedTuple):
    """One round of drawing. With `beams`, it searches, and draws no samples."""

    number: int = 0  # It goes into each sample's seed.
    temperature_factor: float = 1.0
    beams: int = 0
    modest: bool = False  # It asks a model that has learned the difference for its closest wording.


class Drawer:
    def __init__(self, generator: Generator, tokenizer: Tokenizer, max_tokens: int):
        self.generator, self.tokenizer, self.max_tokens = generator, tokenizer, max_tokens
        self.is_name = functools.lru_cache(4096)(self._prefers_a_capital)

    def source(self, text: str, ids: list[int], options: Options) -> Source:
        """`ids` are those of the text with single spaces."""
        if (options.raw and not options.difference) or not self._guides:
            return Source(text, ids, None, options.keep)
        spaced = " ".join(text.split())
        unprotected = options.raw or "protected text" in options.skip_checks
        sought = [] if unprotected else spans.find(spaced, options.keep)
        if not options.raw and options.lang == options.to and "name" not in options.skip_checks:
            # Where they overlap, the later span takes the tokens.
            sought = checks.names(spaced, str(options.lang), self.is_name) + sought
        guide = self._guides.make(spaced, ids, sought, penalised=self._alpha(options) > 0)
        return Source(text, ids, guide, options.keep)

    def draw(
        self,
        params: Params,
        sources: Sequence[Source],
        counts: Sequence[int],
        options: Options,
        attempt: Attempt,
        already_read: dict | None = None,
    ) -> list[list[Draw]]:
        """For each source, its count of samples, or else its beams."""
        counts = [1] * len(sources) if attempt.beams else counts
        rows = [(s, i) for s, count in zip(sources, counts, strict=True) for i in range(count)]
        guides = [source.guide for source, _ in rows if source.guide]
        sampling = options.sampling(attempt.temperature_factor)
        legs = list(itertools.pairwise(options.route()))
        outputs = [[Draw(source.ids, 0.0, True)] for source, _ in rows]
        for leg, direction in enumerate(legs):
            inputs = [draws[0] for draws in outputs]
            keys = [(options.seed, attempt.number, leg, source.text, i) for source, i in rows]
            seeds = [zlib.crc32(ascii(key).encode()) for key in keys]
            is_last = leg == len(legs) - 1
            steered = is_last and self._alpha(options) and self._guides
            penalty = Penalty(steered.lexicon, self._alpha(options)) if steered else None
            copies = 1 if leg else math.gcd(*counts, SAMPLES_READ_ONCE)
            asked = (options.difference or 0.0) if is_last and not attempt.modest else 0.0
            how = Decoding(
                direction, sampling, attempt.beams, options.batch_size, penalty, copies, asked
            )
            drawn = self.generator.draw(
                params, [d.ids for d in inputs], seeds, guides, how, None if leg else already_read
            )
            outputs = [
                [draw._replace(finished=draw.finished and before.finished) for draw in draws]
                for before, draws in zip(inputs, drawn, strict=True)
            ]
        by_row = iter(outputs)
        return [list(itertools.chain(*itertools.islice(by_row, count))) for count in counts]

    def _alpha(self, options: Options) -> float:
        """The weight of the overlap penalty."""
        if options.default_difference and self.generator.wording_tag(0):
            return 0.0  # The tag gives variety, and the penalty garbles long sentences.
        return _ALPHA_AT_FULL_DIFFERENCE * float(options.difference or 0) ** 2

    @functools.cached_property
    def _guides(self) -> Guides | None:
        spellings = self.tokenizer.spellings()
        return Guides(spellings, self.max_tokens) if spellings else None

    def _prefers_a_capital(self, word: str) -> bool:
        """Uses the vocabulary as a dictionary: a common word is cheapest in lower case."""
        capital, lower = self.tokenizer.encode([word, word.lower()])
        if len(capital) == len(lower) == 1:  # In a pretrained vocabulary, ids follow frequency.
            return isinstance(self.tokenizer, Pretrained) and len(word) > 2 and capital < lower
        return len(word) > 2 and len(lower) >= len(capital)
