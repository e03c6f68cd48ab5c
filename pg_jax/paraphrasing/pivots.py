"""Compares a paraphrase with its input through their translations (Mallinson et al. 2017).

A model that was trained on translations has seldom or never gone from a language to itself, and
there it prefers a copy with one mistake. Its translating directions know better.
"""

import dataclasses
import math
import statistics
from collections.abc import Sequence

import regex

from pg_jax.decoding.generator import Draw, Generator
from pg_jax.judge import edits
from pg_jax.judge.checks import words
from pg_jax.method import Params
from pg_jax.paraphrasing.drawing import Attempt, Drawer, Source
from pg_jax.paraphrasing.options import Options
from pg_jax.text.tokenizers import Tokenizer

_BEAMS = 4
_WIDTH_STEP = 8  # Each output is scored many times, so padding costs more than compiling.
_Ids = list[int]


class Pivots:
    """Serves one batch of sentences, whose translations it makes once."""

    def __init__(
        self,
        generator: Generator,
        drawer: Drawer,
        tokenizer: Tokenizer,
        params: Params,
        options: Options,
        sources: Sequence[Source],
    ):
        self._generator, self._drawer, self._tokenizer = generator, drawer, tokenizer
        self._params, self._options = params, dataclasses.replace(options, via=None)
        self._inputs = {source.text: source.ids for source in sources}
        self._translations = {pivot: self._translate(sources, pivot) for pivot in options.pivots}

    def round_trips(
        self, sources: Sequence[Source], counts: Sequence[int], attempt: Attempt
    ) -> list[list[Draw]]:
        """For each source, what is drawn from all its translations back into its language."""
        found: list[list[Draw]] = [[] for _ in sources]
        for place, (pivot, translations) in enumerate(self._translations.items(), 1):
            back = dataclasses.replace(self._options, lang=pivot)
            there = [translations[source.text] for source in sources]
            translated = [s._replace(ids=t.ids) for s, t in zip(sources, there, strict=True)]
            # Another number gives each pivot's samples seeds of their own.
            own_try = attempt._replace(
                number=attempt.number + 100 * place, beams=attempt.beams and _BEAMS
            )
            drawn = self._drawer.draw(self._params, translated, counts, back, own_try)
            for own, translation, draws in zip(found, there, drawn, strict=True):
                own += [d._replace(finished=d.finished and translation.finished) for d in draws]
        return found

    def features(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        """For each input and output. A gain is the output's log-probability less the input's."""
        language = str(self._options.lang)
        own = {source: (source, tuple(self._inputs[source])) for source, _ in pairs}
        limit = self._drawer.max_tokens
        encoded = self._tokenizer.encode([output for _, output in pairs])
        outputs = [(s, tuple(ids[:limit])) for (s, _), ids in zip(pairs, encoded, strict=True)]
        rows = list(dict.fromkeys([*own.values(), *outputs]))
        texts, there, back = [list(ids) for _, ids in rows], [], []
        for pivot, translations in self._translations.items():
            theirs = [translations[source].ids for source, _ in rows]
            there.append(self._log_probs(texts, theirs, (language, pivot)))
            back.append(self._log_probs(theirs, texts, (pivot, language)))
        to_pivots = dict(zip(rows, zip(*there, strict=True), strict=True))
        from_pivots = dict(zip(rows, zip(*back, strict=True), strict=True))

        inputs = [self._inputs[source] for source, _ in rows]
        forward, backward = (
            dict(zip(rows, self._log_probs(*sides, (language, language)), strict=True))
            for sides in ((inputs, texts), (texts, inputs))
        )

        def of(output: tuple[str, tuple[int, ...]]) -> dict[str, float]:
            source = own[output[0]]
            meaning, fluency = (
                [new - old for new, old in zip(scores[output], scores[source], strict=True)]
                for scores in (to_pivots, from_pivots)
            )
            return {
                "meaning_gain": statistics.fmean(meaning),
                "least_meaning_gain": min(meaning),
                "meaning_shift": statistics.fmean(map(abs, meaning)),
                "fluency_gain": statistics.fmean(fluency),
                "fluency_shift": statistics.fmean(map(abs, fluency)),
                "forward": forward[output],
                "backward": backward[output],
                "fluency": statistics.fmean(from_pivots[output]) / (len(output[1]) + 1),
                "familiarity": statistics.fmean(from_pivots[source]) / (len(source[1]) + 1),
            }

        return [
            of(output) | edits.in_any_language(*pair, language) | self._spelling(*pair)
            for pair, output in zip(pairs, outputs, strict=True)
        ]

    def _spelling(self, source: str, output: str) -> dict[str, float]:
        """A small model makes words up, and those take more pieces than real ones."""
        known = set(words(source))
        new = [word for word in regex.findall(r"\w+", output) if word.casefold() not in known]
        most = max(map(len, self._tokenizer.encode(new)), default=1)
        return {"pieces_of_a_new_word": math.log(most)}

    def _translate(self, sources: Sequence[Source], pivot: str) -> dict[str, Draw]:
        """Unsteered, so that a translation depends on the text alone."""
        sources = [source._replace(guide=None) for source in sources]
        there = dataclasses.replace(self._options, to=pivot, difference=0.0)
        counts, search = [1] * len(sources), Attempt(beams=_BEAMS)
        drawn = self._drawer.draw(self._params, sources, counts, there, search)
        return {source.text: draws[0] for source, draws in zip(sources, drawn, strict=True)}

    def _log_probs(
        self, sources: list[_Ids], targets: list[_Ids], direction: tuple[str, str]
    ) -> list[float]:
        batch_size = self._options.batch_size
        means = self._generator.score(
            self._params, sources, targets, direction, batch_size, _WIDTH_STEP
        )
        return [mean * (len(ids) + 1) for mean, ids in zip(means, targets, strict=True)]
