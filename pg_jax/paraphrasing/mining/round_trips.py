"""Translates each sentence's translation back, and keeps the outputs that the model is sure of.

The corpus gives the way out, which is better than a model's, and the model the way back.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pg_jax import methods
from pg_jax.decoding.generator import Decoding, Generator
from pg_jax.decoding.sampling import Sampling
from pg_jax.errors import UserError
from pg_jax.paraphrasing.mining.candidates import Link
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.saved.model import open_model
from pg_jax.text.folding import fold
from pg_jax.text.tokenizers import UNKNOWN_WORD

_BEAMS = 4
_BATCHES_AT_ONCE = 128
_LEAST_CHANCE = 0.08  # Of the output, given the translation.
# In nats, between the translation's log-probabilities given the output and given the sentence.
# An output that makes it far less likely has lost meaning, and far likelier is often too literal.
_MOST_SHIFT = 1.0


class RoundTrips:
    def __init__(self, path: str, batch_size: int):
        self._params, self._batch_size = Paraphraser.load(path).params, batch_size
        saved = open_model(path).merged()
        self._tokenizer, self._limit = saved.tokenizer, saved.config.data.max_tokens
        if len(languages := self._tokenizer.languages) < 2:
            raise UserError(f"--model must translate, but it knows only {languages[0]}.")
        method = methods.build(saved.config, self._tokenizer)
        self._generator = Generator(method, self._tokenizer, self._limit, shrinks=False)

    def of(self, links: Iterable[Link]) -> Iterator[Link]:
        languages = set(self._tokenizer.languages)
        known = (link for link in links if {link.language, link.pivot} <= languages)
        while chunk := list(itertools.islice(known, _BATCHES_AT_ONCE * self._batch_size // _BEAMS)):
            by_direction = defaultdict(list)
            for link in chunk:
                by_direction[link.pivot, link.language].append(link)
            for direction, own in by_direction.items():
                yield from self._in_one_direction(own, direction)

    def _in_one_direction(self, links: list[Link], direction: tuple[str, str]) -> Iterator[Link]:
        texts = self._tokenizer.encode([link.text for link in links])
        others = self._tokenizer.encode([link.other for link in links])
        rows = [i for i in range(len(links)) if max(len(texts[i]), len(others[i])) <= self._limit]
        how = Decoding(direction, Sampling(0.0), _BEAMS, self._batch_size)
        drawn = self._generator.draw(
            self._params, [others[i] for i in rows], [0] * len(rows), [], how
        )
        likely = [
            (i, draw.ids, text)
            for i, draws in zip(rows, drawn, strict=True)
            for draw in draws
            if draw.finished and draw.score * (len(draw.ids) + 1) >= math.log(_LEAST_CHANCE)
            if fold(text := self._tokenizer.decode(draw.ids)) != fold(links[i].text)
        ]
        translations, way_out = [others[i] for i, *_ in likely], (direction[1], direction[0])
        from_outputs, from_texts = (
            self._generator.score(self._params, sources, translations, way_out, self._batch_size)
            for sources in ([ids for _, ids, _ in likely], [texts[i] for i, *_ in likely])
        )
        for (i, _, text), new, old in zip(likely, from_outputs, from_texts, strict=True):
            if abs(new - old) * (len(others[i]) + 1) <= _MOST_SHIFT and UNKNOWN_WORD not in text:
                yield links[i]._replace(other=" ".join(text.split()))
