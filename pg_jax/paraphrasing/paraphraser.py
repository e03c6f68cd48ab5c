"""Paraphrases and translates text with a trained model."""

import dataclasses
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pg_jax import methods
from pg_jax.config import Config
from pg_jax.data.examples import fold
from pg_jax.errors import UserError, nearest
from pg_jax.paraphrasing.generator import Draw, Generator
from pg_jax.paraphrasing.options import Options
from pg_jax.tokenizers import Tokenizer
from pg_jax.training.checkpoints import restore_params
from pg_jax.training.workdir import Workdir

_DRAWS_PER_OUTPUT = 4
_DRAWS_AT_ONCE = 4096
_MAX_CHARACTERS_PER_TOKEN = 64  # Past this, a text is too long without being tokenised.


class Paraphrase(NamedTuple):
    text: str
    score: float


class Result(NamedTuple):
    text: str
    paraphrases: list[Paraphrase]
    note: str | None  # Why there are fewer than were asked for, or that a raw one is cut off.


class Paraphraser:
    """Make one with `Paraphraser.load`."""

    def __init__(
        self, config: Config, tokenizer: Tokenizer, method: methods.Method, params: methods.Params
    ):
        self.languages = tokenizer.languages
        self.params = params
        self._config, self._tokenizer = config, tokenizer
        self._generator = Generator(method, tokenizer, config.data.max_tokens)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Paraphraser":
        """Loads the newest checkpoint of a work directory, and changes nothing in it."""
        workdir = Workdir(path)
        config, tokenizer = workdir.config(), workdir.tokenizer()
        method = methods.build(config, tokenizer)
        return cls(config, tokenizer, method, restore_params(workdir.checkpoints, method))

    def paraphrase(
        self,
        texts: Iterable[str],
        n: int = 3,
        lang: str | None = None,
        seed: int = 0,
        **options: Any,
    ) -> list[list[str]]:
        """Up to `n` outputs for each text, best first. Takes the options of `generate`."""
        results = self.generate(texts, n=n, lang=lang, seed=seed, **options)
        return [[paraphrase.text for paraphrase in result.paraphrases] for result in results]

    def generate(self, texts: Iterable[str], **options: Any) -> Iterator[Result]:
        """Streams one result for each text, in order. Options are `pg-jax generate`'s flags."""
        if isinstance(texts, str):
            raise UserError("Give a list of texts, not one string.")
        known = [field.name for field in dataclasses.fields(Options)]
        for name in options.keys() - known:
            raise UserError(f"{name} is not an option; did you mean {nearest(name, known)}?")
        asked = Options(**options)
        route = asked.route(self.languages)
        stream, size = iter(texts), _DRAWS_AT_ONCE // (asked.n * _DRAWS_PER_OUTPUT)
        chunks = iter(lambda: list(itertools.islice(stream, size)), [])
        return (result for chunk in chunks for result in self._rewrite(chunk, asked, route))

    def _rewrite(self, texts: list[str], options: Options, route: list[str]) -> list[Result]:
        limit = self._config.data.max_tokens
        cleaned = [" ".join(text.split()) for text in texts]
        short = [text for text in cleaned if len(text) <= limit * _MAX_CHARACTERS_PER_TOKEN]
        encoded = dict(zip(short, self._tokenizer.encode(short), strict=True))
        sources = {text: ids for text, ids in encoded.items() if 0 < len(ids) <= limit}
        draws = self._draw(sources, options, route)
        if not options.raw:
            draws = self._rank(sources, draws, route)

        results = []
        for text, key in zip(texts, cleaned, strict=True):
            best = draws.get(key, [])[: options.n]
            note = None
            if not key:
                note = "the input is empty"
            elif key not in sources:
                note = f"the input is over this model's limit of {limit} tokens"
            elif len(best) < options.n:
                note = "the other samples were copies of the input, repeats or unfinished"
            elif not all(draw.finished for draw in best):
                note = f"an output was cut off at this model's limit of {limit} tokens"
            paraphrases = [Paraphrase(self._text(draw), draw.score) for draw in best]
            results.append(Result(text, paraphrases, note))
        return results

    def _draw(
        self, sources: dict[str, list[int]], options: Options, route: list[str]
    ) -> dict[str, list[Draw]]:
        """A sample depends on the seed, the text and its own number, not on the other texts."""
        sampling = options.sampling(self._config.decode)
        count = 1 if options.beams else options.n * (1 if options.raw else _DRAWS_PER_OUTPUT)
        rows = [(text, number) for text in sources for number in range(count)]
        outputs = [[Draw(sources[text], 0.0, True)] for text, _ in rows]
        for leg, direction in enumerate(itertools.pairwise(route)):
            inputs = [draws[0] for draws in outputs]
            seeds = [zlib.crc32(repr((options.seed, leg, row)).encode()) for row in rows]
            drawn = self._generator.draw(
                self.params,
                [draw.ids for draw in inputs],
                direction,
                seeds,
                sampling,
                options.beams,
            )
            outputs = [
                [draw._replace(finished=draw.finished and before.finished) for draw in draws]
                for before, draws in zip(inputs, drawn, strict=True)
            ]
        by_text: dict[str, list[Draw]] = {text: [] for text in sources}
        for (text, _), draws in zip(rows, outputs, strict=True):
            by_text[text] += draws
        return by_text

    def _rank(
        self, sources: dict[str, list[int]], draws: dict[str, list[Draw]], route: list[str]
    ) -> dict[str, list[Draw]]:
        """Keeps finished, distinct outputs, and sorts them by log P(input | output) per token."""
        kept = []
        for text, candidates in draws.items():
            seen = {fold(text), ""} if route[0] == route[-1] else {""}
            for draw in sorted(candidates, key=lambda draw: -draw.score):
                if draw.finished and (key := fold(self._text(draw))) not in seen:
                    seen.add(key)
                    kept.append((text, draw))
        outputs, inputs = [draw.ids for _, draw in kept], [sources[text] for text, _ in kept]
        scores = self._generator.score(self.params, outputs, inputs, (route[-1], route[0]))
        ranked: dict[str, list[Draw]] = {text: [] for text in draws}
        for score, (text, draw) in sorted(zip(scores, kept, strict=True), reverse=True):
            ranked[text].append(draw._replace(score=score))
        return ranked

    def _text(self, draw: Draw) -> str:
        return " ".join(self._tokenizer.decode(draw.ids).split())
