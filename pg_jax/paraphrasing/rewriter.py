"""Draws, checks and ranks outputs for single sentences, until each has enough."""

import dataclasses
import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pg_jax.config import Config
from pg_jax.decoding.generator import Decoding, Draw
from pg_jax.decoding.sampling import Sampling
from pg_jax.judge import checks
from pg_jax.judge.judge import Judge, chance
from pg_jax.judge.trivial import is_trivial
from pg_jax.method import Params
from pg_jax.paraphrasing.candidates import Candidate, Sentence
from pg_jax.paraphrasing.confidence import Fit, Thresholds
from pg_jax.paraphrasing.drawing import SAMPLES_READ_ONCE, Attempt, Drawer, Source
from pg_jax.paraphrasing.likelihoods import forward_terms, likelihoods
from pg_jax.paraphrasing.options import Options
from pg_jax.paraphrasing.passage import Passage
from pg_jax.paraphrasing.pivots import Pivots
from pg_jax.paraphrasing.results import Paraphrase, Result, refusal
from pg_jax.text import casing, spans
from pg_jax.text.folding import fold
from pg_jax.text.tokenizers import UNKNOWN_WORD, Words

DRAWS_PER_OUTPUT = 4
_RETRY_TEMPERATURE_FACTORS = (1.0, 1.2, 1.4)
_JUDGED_RETRY_TEMPERATURE_FACTORS = (1.0, 1.2, 1.2, 1.4, 1.4)  # Each of these tries is smaller.
_FORWARD_WEIGHT = 0.5  # A measure of meaning alone is blind to an output that is not language.
_LOG_ODDS_WEIGHT = 0.3
_SPARE_CANDIDATES = 2  # Once the pivots have ranked them, the judge passes few of the rest.
_AGAINST_TRIVIAL = 1.0  # A judge is surest of an output that changes next to nothing.


@dataclasses.dataclass(frozen=True)
class Rewriter:
    """A model, and what one call asks of it."""

    drawer: Drawer
    params: Params
    options: Options
    defaults: Config  # The model's `config.decode`.
    judge: Judge | None
    fit: Fit

    def rewrite(self, texts: Iterable[Passage]) -> dict[Passage, Result]:
        """A text's result depends on the options and the text, not on the other texts."""
        results, sources = {}, {}
        for passage in dict.fromkeys(texts):
            text, own = passage.text, passage.options(self.options)
            (ids,) = self.drawer.tokenizer.encode([" ".join(text.split())])
            if note := self._reason_to_skip(text, ids, own):
                results[passage] = refusal(text, note)
            else:
                sources[passage] = self.drawer.source(text, ids, own)
        rewrite = self._raw if self.options.raw else self._checked
        return results | dict(zip(sources, rewrite(list(sources.values())), strict=True))

    def _reason_to_skip(self, text: str, ids: list[int], options: Options) -> str | None:
        if len(ids) > self.drawer.max_tokens:
            return f"it is over this model's limit of {self.drawer.max_tokens} tokens"
        if options.raw:
            return None
        return reason_to_skip_prose(text, options, self.drawer.tokenizer.languages)

    def _raw(self, sources: list[Source]) -> list[Result]:
        options, results = self.options, []
        counts, attempt = [options.n] * len(sources), Attempt(beams=options.beams or 0)
        drawn = self.drawer.draw(self.params, sources, counts, options, attempt)
        for source, draws in zip(sources, drawn, strict=True):
            draws, note = draws[: options.n], None
            if not all(draw.finished for draw in draws):
                limit = self.drawer.max_tokens
                note = f"an output was cut off at this model's limit of {limit} tokens"
            outputs = [Paraphrase(self._text(draw, source.text), draw.score) for draw in draws]
            results.append(Result(source.text, outputs, note, Counter()))
        return results

    def _checked(self, inputs: list[Source]) -> list[Result]:
        options, judge, prompts = self.options, self.judge, dict[Any, Any]()
        waiting = sentences = list(map(Sentence, inputs))
        pivots = Pivots(self.drawer, self.params, options, inputs)
        is_translation = options.lang != options.to
        fit = Fit() if is_translation else self.fit.applied_to(judge, self.defaults.pivots)
        tag = self.drawer.generator.wording_tag
        for attempt in _attempts(options, bool(judge), tag(options.difference or 0) != tag(0)):
            if attempt.beams and attempt.modest:
                waiting = [sentence for sentence in waiting if not sentence.kept]
            had = [len(sentence.kept) for sentence in waiting]
            counts = [_samples_to_draw(sentence, options.n, bool(judge)) for sentence in waiting]
            sources = [sentence.source for sentence in waiting]
            drawn = self.drawer.draw(self.params, sources, counts, options, attempt, prompts)
            if options.pivots and not options.via:
                drawn = list(map(operator.add, drawn, pivots.round_trips(sources, counts, attempt)))
            for sentence, draws in zip(waiting, drawn, strict=True):
                self._check_words(sentence, draws)
            if options.pivots or fit.likelihoods:
                self._weigh_likelihoods(waiting, pivots, fit)
            if judge:
                self._keep_by_judge(waiting, judge, fit)
            else:
                self._keep_all(waiting)
            # With a judge, a sentence that has an output stops at the first try that adds none.
            waiting = [
                sentence
                for sentence, before in zip(waiting, had, strict=True)
                if len(sentence.kept) < options.n
                and not (judge and 0 < before == len(sentence.kept))
            ]
        return [sentence.result(options.n) for sentence in sentences]

    def _check_words(self, sentence: Sentence, draws: list[Draw]) -> None:
        options, judge, tokenizer = self.options, self.judge, self.drawer.tokenizer
        source, keep = sentence.source.text, sentence.source.keep
        skip, is_name = options.skip_checks, self.drawer.is_name
        judged = bool(judge and judge.is_tuned and "meaning" not in skip)
        word_checks = checks.Checks(source, options.route(), keep, is_name, skip, judged)
        fault_of = functools.cache(word_checks.fault)
        for draw in sorted(draws, key=lambda draw: -draw.score):
            text = self._text(draw, source)
            if isinstance(tokenizer, Words):
                text = casing.restored(text, source, tokenizer.word_ids, str(options.to))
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

    def _weigh_likelihoods(self, sentences: list[Sentence], pivots: Pivots, fit: Fit) -> None:
        """Adds them to each candidate's score. With pivots, only the best candidates stay."""
        options, wanted = self.options, set(fit.likelihoods or ["fluency_gain"])
        if options.difference == self.defaults.difference and not (options.pivots or options.via):
            # The decoder's own log-probability serves. In a search for a closer wording it is by
            # another tag, but scoring again would double that search's time.
            wanted.discard("forward")
        pairs = [(s.source, c.text) for s in sentences for c in s.candidates]
        found = iter(likelihoods(self.drawer, self.params, options, pivots, pairs, wanted))
        most = options.n + _SPARE_CANDIDATES * bool(self.judge)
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
            sentence.candidates = ranked[-most:] if options.pivots else ranked
            sentence.rejected += Counter(outranked=len(ranked) - len(sentence.candidates))

    def _keep_by_judge(self, sentences: list[Sentence], judge: Judge, fit: Fit) -> None:
        """Judges each sentence's best candidates, and no more of them than it has room for."""
        least, n = Thresholds.of(judge, self.defaults.min_agreement, self.options), self.options.n
        while asked := [(s, c) for s in sentences for c in s.next_to_judge(fit, least, n)]:
            pairs = [(sentence.source.text, candidate.text) for sentence, candidate in asked]
            terms = fit.intercept + fit.judge * judge.log_odds(pairs, self.options.batch_size)
            for (sentence, candidate), term in zip(asked, terms.clip(-50).tolist(), strict=True):
                score = candidate.score + _LOG_ODDS_WEIGHT * term
                confidence = float(chance(candidate.before_the_judge + term))
                sentence.offer(Paraphrase(candidate.text, score, confidence), least)

    def _keep_all(self, sentences: list[Sentence]) -> None:
        """Adds a measure of meaning to each score, unless the pivots have done so."""
        asked = [(sentence, c) for sentence in sentences for c in reversed(sentence.candidates)]
        meanings = [0.0] * len(asked) if self.options.pivots else self._reverse_log_probs(asked)
        for (sentence, candidate), meaning in zip(asked, meanings, strict=True):
            sentence.kept.append(Paraphrase(candidate.text, candidate.score + meaning))
            sentence.candidates.clear()

    def _reverse_log_probs(self, asked: list[tuple[Sentence, Candidate]]) -> list[float]:
        """Each log P(input | output), per token."""
        generator, batch_size = self.drawer.generator, self.options.batch_size
        outputs, inputs = [c.ids for _, c in asked], [s.source.ids for s, _ in asked]
        first, *_, last = self.options.route()
        if self.defaults.via and (via := self.options.via):
            # Such a model may never have seen one language on both sides, so compare in the pivot.
            distinct = list(dict.fromkeys(map(tuple, inputs)))
            greedy = Decoding((first, via), Sampling(0.0), 0, batch_size)
            drawn = generator.draw(self.params, distinct, [0] * len(distinct), [], greedy)
            pivots = {ids: draws[0].ids for ids, draws in zip(distinct, drawn, strict=True)}
            inputs, first = [pivots[tuple(ids)] for ids in inputs], via
        return generator.score(self.params, outputs, inputs, (last, first), batch_size)

    def _text(self, draw: Draw, source: str) -> str:
        if isinstance(self.drawer.tokenizer, Words):
            return self.drawer.tokenizer.decode(draw.ids, source)
        return " ".join(self.drawer.tokenizer.decode(draw.ids).split())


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
