"""Translates inputs into a model's other languages, and draws paraphrases back from there."""

import dataclasses
from collections.abc import Sequence

from pg_jax.decoding.generator import Draw
from pg_jax.method import Params
from pg_jax.paraphrasing.drawing import Attempt, Drawer, Source
from pg_jax.paraphrasing.options import Options

_BEAMS = 4


class Pivots:
    """Serves one batch of sentences, whose translations it makes once."""

    def __init__(self, drawer: Drawer, params: Params, options: Options, sources: Sequence[Source]):
        self._drawer, self._params = drawer, params
        self._options = dataclasses.replace(options, via=None)
        self.translations = {pivot: self._translate(sources, pivot) for pivot in options.pivots}

    def round_trips(
        self, sources: Sequence[Source], counts: Sequence[int], attempt: Attempt
    ) -> list[list[Draw]]:
        """For each source, what is drawn from all its translations back into its language."""
        found: list[list[Draw]] = [[] for _ in sources]
        for place, (pivot, translations) in enumerate(self.translations.items(), 1):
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

    def _translate(self, sources: Sequence[Source], pivot: str) -> dict[str, Draw]:
        """Unsteered, so that a translation depends on the text alone."""
        sources = [source._replace(guide=None) for source in sources]
        there = dataclasses.replace(self._options, to=pivot, difference=0.0)
        counts, search = [1] * len(sources), Attempt(beams=_BEAMS)
        drawn = self._drawer.draw(self._params, sources, counts, there, search)
        return {source.text: draws[0] for source, draws in zip(sources, drawn, strict=True)}
