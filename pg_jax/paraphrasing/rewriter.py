"""Draws, checks and ranks outputs for single sentences, until each has enough."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from pg_jax.config import Config
from pg_jax.decoding.generator import Decoding, Draw, Generator
from pg_jax.decoding.sampling import Sampling
from pg_jax.judge import checks
from pg_jax.judge.judge import Judge, chance
from pg_jax.judge.trivial import is_trivial
from pg_jax.method import Params
from pg_jax.paraphrasing.candidates import Candidate, Sentence
from pg_jax.paraphrasing.confidence import Fit, Thresholds
from pg_jax.paraphrasing.drawing import SAMPLES_READ_ONCE, Attempt, Drawer, Source
from pg_jax.paraphrasing.likelihoods import Ids, forward_terms, likelihoods
from pg_jax.paraphrasing.options import Options
from pg_jax.paraphrasing.passage import Passage
from pg_jax.paraphrasing.pivots import Pivots
from pg_jax.paraphrasing.results import Paraphrase, Result, refusal
from pg_jax.text import casing, spans
from pg_jax.text.folding import fold
from pg_jax.text.tokenizers import UNKNOWN_WORD, Tokenizer, Words

DRAWS_PER_OUTPUT = 4
_RETRY_TEMPERATURE_FACTORS = (1.0, 1.2, 1.4)
_JUDGED_RETRY_TEMPERATURE_FACTORS = (1.0, 1.2, 1.2, 1.4, 1.4)  # Each of these tries is smaller.
_FORWARD_WEIGHT = 0.5  # A measure of meaning alone is blind to an output that is not language.
_LOG_ODDS_WEIGHT = 0.3
_WIDTH_STEP = 8  # Each output is scored several times, so padding costs more than compiling.
_SPARE_CANDIDATES = 2  # Once the pivots have ranked them, the judge passes few of the rest.
_AGAINST_TRIVIAL = 1.0  # A judge is surest of an output that changes next to nothing.


class Rewriter:
    def __init__(
        self, generator: Generator, tokenizer: Tokenizer, limit: int, defaults: Config, fit: Fit
    ):
        """`limit` is a sentence's most tokens, and `defaults` is the model's `config.decode`."""
        self._generator, self._drawer = generator, Drawer(generator, tokenizer, limit)
        self._tokenizer, self._limit, self._defaults = tokenizer, limit, defaults
        self._fit = fit

    def rewrite(
        self, params: Params, texts: Iterable[Passage], options: Options, judge: Judge | None
    ) -> dict[Passage, Result]:
        """A text's result depends on the options and the text, not on the other texts."""
        results, drawn_for, sources = {}, [], []
        for passage in dict.fromkeys(texts):
            text, own = passage.text, passage.options(options)
            (ids,) = self._tokenizer.encode([" ".join(text.split())])
            if note := self._reason_to_skip(text, ids, own):
                results[passage] = refusal(text, note)
            else:
                drawn_for.append(passage)
                sources.append(self._drawer.source(text, ids, own))
        if options.raw:
            found = self._raw(params, sources, options)
        else:
            found = self._checked(params, list(map(Sentence, sources)), options, judge)
        return results | dict(zip(drawn_for, found, strict=True))

    def _reason_to_skip(self, text: str, ids: list[int], options: Options) -> str | None:
        if len(ids) > self._limit:
            return f"it is over this model's limit of {self._limit} tokens"
        if options.raw:
            return None
        return reason_to_skip_prose(text, options, self._tokenizer.languages)

    def _raw(self, params: Params, sources: list[Source], options: Options) -> list[Result]:
        results, attempt = [], Attempt(beams=options.beams or 0)
        drawn = self._drawer.draw(params, sources, [options.n] * len(sources), options, attempt)
        for source, draws in zip(sources, drawn, strict=True):
            draws, note = draws[: options.n], None
            if not all(draw.finished for draw in draws):
                note = f"an output was cut off at this model's limit of {self._limit} tokens"
            outputs = [Paraphrase(self._text(draw, source.text), draw.score) for draw in draws]
            results.append(Result(source.text, outputs, note, Counter()))
        return results

    def _checked(
        self, params: Params, sentences: list[Sentence], options: Options, judge: Judge | None
    ) -> list[Result]:
        waiting, prompts = sentences, dict[Any, Any]()
        inputs = [sentence.source for sentence in sentences]
        pivots = Pivots(self._drawer, params, options, inputs)
        is_translation = options.lang != options.to
        fit = Fit() if is_translation else self._fit.applied_to(judge, self._defaults.pivots)
        tag = self._generator.wording_tag
        for attempt in _attempts(options, bool(judge), tag(options.difference or 0) != tag(0)):
            if attempt.beams and attempt.modest:
                waiting = [sentence for sentence in waiting if not sentence.kept]
            had = [len(sentence.kept) for sentence in waiting]
            counts = [_samples_to_draw(sentence, options.n, bool(judge)) for sentence in waiting]
            sources = [sentence.source for sentence in waiting]
            drawn = self._drawer.draw(params, sources, counts, options, attempt, prompts)
            if options.pivots and not options.via:
                drawn = list(map(operator.add, drawn, pivots.round_trips(sources, counts, attempt)))
            for sentence, draws in zip(waiting, drawn, strict=True):
                self._check_words(sentence, draws, options, judge)
            if options.pivots or fit.likelihoods:
                as_fitted = options.difference == self._defaults.difference and not (
                    options.pivots or options.via
                )
                self._weigh_likelihoods(
                    params, pivots, waiting, options, fit, bool(judge), as_fitted
                )
            if judge:
                self._keep_by_judge(judge, fit, waiting, options)
            elif options.pivots:
                _keep_all(waiting)
            else:
                self._keep_by_reverse_probability(params, waiting, options)
            # With a judge, a sentence that has an output stops at the first try that adds none.
            waiting = [
                sentence
                for sentence, before in zip(waiting, had, strict=True)
                if len(sentence.kept) < options.n
                and not (judge and 0 < before == len(sentence.kept))
            ]
        return [sentence.result(options.n) for sentence in sentences]

    def _check_words(
        self, sentence: Sentence, draws: list[Draw], options: Options, judge: Judge | None
    ) -> None:
        source, keep = sentence.source.text, sentence.source.keep
        skip, is_name = options.skip_checks, self._drawer.is_name
        judged = bool(judge and judge.is_tuned and "meaning" not in skip)
        word_checks = checks.Checks(source, options.route(), keep, is_name, skip, judged)
        fault_of = functools.cache(word_checks.fault)
        for draw in sorted(draws, key=lambda draw: -draw.score):
            text = self._text(draw, source)
            if isinstance(self._tokenizer, Words):
                text = casing.restored(text, source, self._tokenizer.word_ids, str(options.to))
            if not draw.finished or text.count(UNKNOWN_WORD) > source.count(UNKNOWN_WORD):
                sentence.rejected["unfinished"] += 1
            elif fault := sentence.rejection_if_repeated.get(fold(text)) or fault_of(text):
                sentence.rejected[fault] += 1
            else:
                sentence.rejection_if_repeated[fold(text)] = "repeat"
                score = _FORWARD_WEIGHT * draw.score
                if options.lang == options.to:  # Close wording is safer, and wins by default.
                    score += (1 - 3 * (options.difference or 0)) * checks.overlap(text, source)
                if (judge or options.pivots) and options.lang == options.to == "en":
                    score -= _AGAINST_TRIVIAL * is_trivial(source, text)
                sentence.candidates.append(Candidate(text, draw.ids, score, draw.unsteered))
        sentence.candidates.sort(key=lambda candidate: candidate.score)

    def likelihoods(
        self,
        params: Params,
        pairs: Sequence[tuple[str, str]],
        options: Options,
        wanted: Collection[str],
    ) -> list[dict[str, float]]:
        """For each input and output. A confidence is fitted to these."""
        texts = list(dict.fromkeys(text for text, _ in pairs))
        encoded = zip(texts, self._tokenizer.encode(texts), strict=True)
        sources = {text: Source(text, ids[: self._limit], None) for text, ids in encoded}
        pivots = Pivots(self._drawer, params, options, list(sources.values()))
        asked = [(sources[text], output) for text, output in pairs]
        return self._likelihoods(params, pivots, asked, options, wanted)

    def _likelihoods(
        self,
        params: Params,
        pivots: Pivots,
        pairs: Sequence[tuple[Source, str]],
        options: Options,
        wanted: Collection[str],
    ) -> list[dict[str, float]]:
        def score(sources: Sequence[Ids], targets: Sequence[Ids], way: tuple[str, str]) -> Any:
            rows = [(tuple(s), tuple(t)) for s, t in zip(sources, targets, strict=True)]
            distinct = list(dict.fromkeys(rows))
            sides = [s for s, _ in distinct], [t for _, t in distinct]
            means = self._generator.score(params, *sides, way, options.batch_size, _WIDTH_STEP)
            mean_of = dict(zip(distinct, means, strict=True))
            return np.array([mean_of[row] * (len(row[1]) + 1) for row in rows])

        sources = [source for source, _ in pairs]
        inputs, translations = [source.ids for source in sources], pivots.translations(sources)
        outputs = [ids[: self._limit] for ids in self._tokenizer.encode([t for _, t in pairs])]
        return likelihoods(score, str(options.lang), inputs, outputs, translations, wanted)

    def _weigh_likelihoods(
        self,
        params: Params,
        pivots: Pivots,
        sentences: list[Sentence],
        options: Options,
        fit: Fit,
        judged: bool,
        as_fitted: bool,
    ) -> None:
        """Adds them to each candidate's score. With pivots, only the best candidates stay.

        With `as_fitted`, the decoder's own log-probability serves as `forward`. In a search for a
        closer wording it is by another tag, but scoring again would double that search's time.
        """
        pairs = [(s.source, c.text) for s in sentences for c in s.candidates]
        wanted = set(fit.likelihoods or ["fluency_gain"]) - ({"forward"} if as_fitted else set())
        found = iter(self._likelihoods(params, pivots, pairs, options, wanted))
        for sentence in sentences:
            ranked = []
            for candidate, own in zip(sentence.candidates, found, strict=False):
                log_odds = fit.before_the_judge(forward_terms(candidate.drawn, own["length"]) | own)
                gain = _LOG_ODDS_WEIGHT * log_odds
                if not fit.likelihoods:
                    gain = (own["meaning_gain"] + own["fluency_gain"]) / len(sentence.source.ids)
                score = candidate.score + gain
                ranked.append(candidate._replace(score=score, before_the_judge=log_odds))
            ranked.sort(key=lambda candidate: candidate.score)
            most = options.n + _SPARE_CANDIDATES * judged if options.pivots else len(ranked)
            sentence.candidates = ranked[-most:]
            sentence.rejected += Counter(outranked=len(ranked) - len(sentence.candidates))

    def _keep_by_judge(
        self, judge: Judge, fit: Fit, sentences: list[Sentence], options: Options
    ) -> None:
        """Judges each sentence's best candidates, and no more of them than it has room for."""
        least = Thresholds.of(judge, self._defaults.min_agreement, options)
        while asked := [(s, c) for s in sentences for c in s.next_to_judge(fit, least, options.n)]:
            pairs = [(sentence.source.text, candidate.text) for sentence, candidate in asked]
            terms = fit.intercept + fit.judge * judge.log_odds(pairs, options.batch_size)
            for (sentence, candidate), term in zip(asked, terms.clip(-50).tolist(), strict=True):
                score = candidate.score + _LOG_ODDS_WEIGHT * term
                confidence = float(chance(candidate.before_the_judge + term))
                sentence.offer(Paraphrase(candidate.text, score, confidence), least)

    def _keep_by_reverse_probability(
        self, params: Params, sentences: list[Sentence], options: Options
    ) -> None:
        """Keeps every candidate, and adds log P(input | output) a token to its score."""
        asked = [(sentence, c) for sentence in sentences for c in reversed(sentence.candidates)]
        outputs, inputs = [c.ids for _, c in asked], [s.source.ids for s, _ in asked]
        first, *_, last = options.route()
        if self._defaults.via and (via := options.via):
            # Such a model may never have seen one language on both sides, so compare in the pivot.
            distinct = list(dict.fromkeys(map(tuple, inputs)))
            greedy = Decoding((first, via), Sampling(0.0), 0, options.batch_size)
            drawn = self._generator.draw(params, distinct, [0] * len(distinct), [], greedy)
            pivots = {ids: draws[0].ids for ids, draws in zip(distinct, drawn, strict=True)}
            inputs, first = [pivots[tuple(ids)] for ids in inputs], via
        meanings = self._generator.score(params, outputs, inputs, (last, first), options.batch_size)
        for (sentence, candidate), meaning in zip(asked, meanings, strict=True):
            sentence.kept.append(Paraphrase(candidate.text, candidate.score + meaning))
            sentence.candidates.clear()

    def _text(self, draw: Draw, source: str) -> str:
        if isinstance(self._tokenizer, Words):
            return self._tokenizer.decode(draw.ids, source)
        return " ".join(self._tokenizer.decode(draw.ids).split())


def reason_to_skip_prose(text: str, options: Options, known: Sequence[str]) -> str | None:
    """Why the words of this text, apart from its protected spans, cannot be rewritten."""
    expected = str(options.lang)
    if not spans.has_prose(text, options.keep):
        return "it has no words to change"
    if "language" in options.skip_checks:
        return None
    if language := checks.foreign_language(text, expected, options.keep):
        return f"it looks like {language}, not {expected}; this model knows {', '.join(known)}"
    return None


def _keep_all(sentences: list[Sentence]) -> None:
    for sentence in sentences:
        sentence.kept += [Paraphrase(c.text, c.score) for c in reversed(sentence.candidates)]
        sentence.candidates.clear()


def _attempts(options: Options, judged: bool, can_be_closer: bool) -> list[Attempt]:
    """A modest rewrite beats none, so the later tries ask for one."""
    if options.beams:
        search = Attempt(beams=options.beams)
        return [search, search._replace(modest=True)] if can_be_closer else [search]
    searches = [Attempt(beams=options.beams_first)] if options.beams_first else []
    factors = _JUDGED_RETRY_TEMPERATURE_FACTORS if judged else _RETRY_TEMPERATURE_FACTORS
    return searches + [Attempt(n, factor, modest=n >= 2) for n, factor in enumerate(factors)]


def _samples_to_draw(sentence: Sentence, n: int, judged: bool) -> int:
    """With no judge, only the ranking weighs meaning, and it needs samples to choose from."""
    if not judged:
        return DRAWS_PER_OUTPUT * n
    return SAMPLES_READ_ONCE * math.ceil((n - len(sentence.kept)) / SAMPLES_READ_ONCE)
