"""The checks that an output must pass. docs/generating.md says what they miss."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import regex

from pg_jax.config import split_list
from pg_jax.errors import ArgumentError, nearest
from pg_jax.judge.bounds import changes_a_bound, without_negative_bounds
from pg_jax.judge.dates import changes_a_date
from pg_jax.judge.opposites import changes_to_an_opposite
from pg_jax.judge.quantities import changes_a_number, changes_a_unit, swaps_numbers
from pg_jax.judge.questions import changes_a_question
from pg_jax.judge.word_classes import negations, number_words
from pg_jax.text import spans
from pg_jax.text.folding import fold
from pg_jax.text.language_identifier import other_language
from pg_jax.text.spans import Span
from pg_jax.text.symbols import adds_symbols
from pg_jax.text.words import words

_CAPITALISED = regex.compile(r"\b\p{Lu}(?:['\u2019]\p{Lu})?[\p{L}\p{M}]*\b(?<!\bI)")
_RIGHTLY_DOUBLED = {"had", "nous", "vous", "der", "die", "das", "sie"}
_NO_NAMES = {"tv", "id", "ok"}  # Common words that are written in capitals.
_AT_A_START = regex.compile(
    r"(?<=^(?:<\w{1,20}>)?\W*|[.!?:\u2026]\W+|[\"\u201c\u00ab\u00bf\u00a1(])"
)
_SLASHED = regex.compile(r"\b\p{Ll}++(?:/\p{Ll}++)++(?<!/or|/are|/she|/her)")  # As src/main is.
_LENGTH_RATIO, _LENGTH_SLACK = 1.8, 12  # The slack, in letters, is for short sentences.
_IN_ENGLISH: dict[str, Callable[[str, str], bool]] = {
    "unit": changes_a_unit,
    "date": changes_a_date,
    "bound": changes_a_bound,
    "opposite": changes_to_an_opposite,
}
# Those that may be skipped. The last is the judge's.
OPTIONAL = (
    *("copy", "protected text", "loop", "length", "name", "negation", "number word"),
    *("number order", *_IN_ENGLISH, "question", "language", "meaning"),
)


def ngrams(sequence: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(sequence[i : i + n]) for i in range(len(sequence) - n + 1)]


def overlap(output: str, source: str) -> float:
    """The share of the output's n-grams that the source has, as a mean over n from 1 to 4."""
    ours, theirs, shares = words(output), words(source), []
    for n in range(1, min(len(ours), 4) + 1):
        known = set(ngrams(theirs, n))
        shares.append(sum(gram in known for gram in ngrams(ours, n)) / (len(ours) - n + 1))
    return sum(shares) / max(len(shares), 1)


def names(text: str, language: str, is_name: Callable[[str], bool] = lambda _: False) -> list[Span]:
    """Capitalised words. At a sentence's start only `is_name` can tell; in German, nothing can."""

    def counts(match: regex.Match[str]) -> bool:
        word = match[0]
        if word[1:] != word[1:].lower():
            return not text.isupper()
        if language == "de":
            return False
        return is_name(word) if _AT_A_START.match(text, match.start()) else True

    return [Span(*match.span()) for match in _CAPITALISED.finditer(text) if counts(match)]


def foreign_language(text: str, expected: str, keep: Sequence[str]) -> str | None:
    """Judged without protected spans; and again without capitalised words, which may be names."""
    prose = spans.without(text, spans.find(text, keep))
    language = other_language(prose, expected)
    if language and (found := names(prose, expected)):
        without_names = spans.without(prose, found)
        return language if other_language(without_names, expected, clearly=False) else None
    return language


def skipped(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """The checks that --skip-checks names, each once and in their own order."""
    asked = set()
    for name in split_list(given) if isinstance(given, str) else given or ():
        plain = regex.sub(r"[-_ ]+", " ", str(name).strip().lower())
        if plain not in OPTIONAL:
            raise ArgumentError(
                f"--skip-checks cannot skip {name!r}; did you mean {nearest(plain, OPTIONAL)!r}? "
                f"It takes {', '.join(OPTIONAL)}."
            )
        asked.add(plain)
    return tuple(name for name in OPTIONAL if name in asked)


def require_consistent(skip: Sequence[str], keep: Sequence[str], least: float | None) -> None:
    if keep and "protected text" in skip:
        raise ArgumentError(
            "--keep needs the check of protected text. Leave it out of --skip-checks."
        )
    if least is not None and "meaning" in skip:
        raise ArgumentError(
            "--min-confidence is the check of meaning. Leave it out of --skip-checks."
        )


class Checks:
    """For the outputs of one sentence."""

    def __init__(
        self,
        source: str,
        route: Sequence[str],
        keep: Sequence[str],
        is_name: Callable[[str], bool] = lambda _: False,
        skip: Collection[str] = (),
        judged: bool = False,
        verbatim: bool = True,
    ):
        """If a tuned judge sees the outputs, most word lists are off, as they would do harm.

        With `verbatim`, numbers and names must stay as they were, and no symbol may be new.
        """
        source = " ".join(source.split())  # As the model reads it.
        self._source, self._keep, self._skip = source, keep, skip
        self._language, self._translating = route[-1], route[0] != route[-1]
        self._words, self._protected = words(source), spans.protected(source, keep, verbatim)
        self._judged, self._verbatim = judged, verbatim
        self._is_name = is_name
        self._names = self._name_words(source)

    def fault(self, output: str) -> str | None:
        """The first reason to reject it, if there is one."""
        return next((name for name in self._faults(output) if name not in self._skip), None)

    def _faults(self, output: str) -> Iterator[str]:
        if not words(output):
            yield "empty"
        if not self._translating and fold(output) == fold(self._source):
            yield "copy"
        protected = spans.protected(output, self._keep, self._verbatim)
        if protected != self._protected or changes_a_number(self._source, output):
            yield "protected text"
        if self._verbatim and adds_symbols(self._source, output):
            yield "symbol"
        if repetition(words(output)) > repetition(self._words) + self._translating:
            yield "loop"
        if self._verbatim and not self._translating and self._changes_a_name(output):
            yield "name"
        in_english = self._language == "en" and not self._translating
        if not self._judged and not self._translating:
            yield from self._changes_of_meaning(output)
        elif in_english and changes_a_bound(self._source, output):
            yield "bound"  # The one word list that helps beside a judge.
        if "language" not in self._skip and foreign_language(output, self._language, self._keep):
            yield "language"

    def _changes_a_name(self, output: str) -> bool:
        invented = self._name_words(output) - set(self._words)
        lost_path = set(_SLASHED.findall(self._source)) - set(_SLASHED.findall(output.lower()))
        return bool(invented or lost_path or self._names - set(words(output)))

    def _changes_of_meaning(self, output: str) -> Iterator[str]:
        source, language = self._source, self._language
        shorter, longer = sorted(len(fold(text)) for text in (source, output))
        if longer > _LENGTH_RATIO * shorter + _LENGTH_SLACK:
            yield "length"
        if _changes_a_negation(source, output, language):
            yield "negation"
        if number_words(source, language) != number_words(output, language):
            yield "number word"
        if swaps_numbers(source, output):
            yield "number order"
        if language == "en":
            yield from (name for name, fails in _IN_ENGLISH.items() if fails(source, output))
        if changes_a_question(source, output, language):
            yield "question"

    def _name_words(self, text: str) -> set[str]:
        found = names(text, self._language, self._is_name)
        return {word for start, end in found for word in words(text[start:end])} - _NO_NAMES


def _changes_a_negation(source: str, output: str, language: str) -> bool:
    """Where a text has "no more than 5", its "no" may be counted or not."""
    before, after = (
        {negations(text, language), negations(without_negative_bounds(text), language)}
        for text in (source, output)
    )
    return max(before) != max(after) and min(before) != min(after)


def repetition(sequence: Sequence[str]) -> int:
    """How often a word or two come twice running, or three words come again."""
    twice = [gram[:n] for n in (1, 2) for gram in ngrams(sequence, 2 * n) if gram[:n] == gram[n:]]
    stutters = sum(" ".join(gram) not in _RIGHTLY_DOUBLED for gram in twice)
    triples = ngrams(sequence, 3)
    return stutters + len(triples) - len(set(triples))
