"""Paraphrases and translates text with a trained model."""

import dataclasses
import functools
import math
import os
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import optax
from flax import traverse_util

from pg_jax import methods, ready
from pg_jax.config import Config
from pg_jax.config.keys import choice
from pg_jax.data import files
from pg_jax.decoding.generator import Generator
from pg_jax.errors import ArgumentError, UserError, nearest
from pg_jax.judge.judge import Judge
from pg_jax.method import Method, Params
from pg_jax.nn import quantization
from pg_jax.parallel import sharding
from pg_jax.parallel.compilation_cache import keep_compiled_programs
from pg_jax.paraphrasing.confidence import Fit
from pg_jax.paraphrasing.drawing import Drawer, Source
from pg_jax.paraphrasing.likelihoods import likelihoods
from pg_jax.paraphrasing.options import FROM_THE_MODEL, Options
from pg_jax.paraphrasing.passage import Passage
from pg_jax.paraphrasing.pivots import Pivots
from pg_jax.paraphrasing.results import Paraphrase, Result, refusal
from pg_jax.paraphrasing.rewriter import Rewriter, reason_to_skip_prose
from pg_jax.saved.model import is_model, open_model
from pg_jax.saved.quantized import quantized_weights
from pg_jax.text import sentences, spans
from pg_jax.text.spans import Span
from pg_jax.text.tokenizers import Tokenizer

MAX_CHARACTERS = 20_000
_BATCHES_AT_ONCE = 12  # Rows idle at the end of each chunk, but a kill loses the whole of one.
_CHARACTERS_AT_ONCE = 200_000


class Paraphraser:
    """Make one with `Paraphraser.load`. Threads may share it."""

    def __init__(
        self,
        config: Config,
        tokenizer: Tokenizer,
        method: Method,
        params: Params,
        load_judge: Callable[[], Judge] | None = None,
        mesh: jax.sharding.Mesh | None = None,
        confidence: Mapping[str, Any] | None = None,
        judge_is_tuned: bool = True,
    ):
        """`mesh` is that of the weights. Only a tuned judge sees translations."""
        self.languages = tokenizer.languages
        self.params = params
        self._defaults = config.decode
        self._load_judge = load_judge and functools.cache(load_judge)
        self._judge_is_tuned = judge_is_tuned
        self.precision = quantization.precision_of(params)
        on_a_cpu, limit = jax.default_backend() == "cpu", config.data.max_tokens
        split = mesh is not None and sharding.splits_weights(mesh)
        shrinks = on_a_cpu and self.precision == "int8" and not split
        generator = Generator(method, tokenizer, limit, shrinks, sharding.row_layout(mesh))
        self._batch_size = _batch_size(generator, params, shrinks)
        self._drawer = Drawer(generator, tokenizer, limit)
        self._fit = Fit(**confidence or {})

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] = ready.ENGLISH,
        precision: str = "auto",
        split_weights: bool = False,
    ) -> "Paraphraser":
        """Loads `ready:NAME`, an export, a work directory or `DIR/best`. It changes nothing there.

        With `split_weights`, this host's devices each hold a part of the model, and not a copy.
        """
        if need := choice(*quantization.PRECISIONS)(precision):
            raise ArgumentError(f"--precision is {precision!r}, but must be {need}.")
        keep_compiled_programs()
        saved = open_model(path)
        model = saved.merged()
        method = methods.build(model.config, model.tokenizer)
        if not method.decoder:
            raise UserError(f"{path} is a judge, and writes no text. Give it to `check --judge`.")
        if not method.quantized_weights and precision not in ("auto", "float32"):
            raise ArgumentError(
                f"--precision={precision} is for lm; {model.config.method} has float32."
            )
        size = method.count_parameters() if method.quantized_weights else 0
        own = quantization.choose_precision(precision, size)
        weights, mesh = {}, sharding.local_mesh(split_weights)
        with quantization.on_one_thread():
            for name, array in quantized_weights(saved, method, own):
                weights[name] = jax.device_put(array, sharding.state_shardings(array, mesh))
        params = traverse_util.unflatten_dict(weights, sep="/")
        load_judge = functools.partial(Judge, model.judge, own) if model.judge else None
        judging = model.confidence, bool(model.judge) and is_model(model.judge)
        return cls(model.config, model.tokenizer, method, params, load_judge, mesh, *judging)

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

    def generate(self, texts: Iterable[str | Passage], **options: Any) -> Iterator[Result]:
        """Streams one result for each text, in order. Options are `pg-jax generate`'s flags."""
        if isinstance(texts, str):
            raise UserError("Give a list of texts, not one string.")
        fields = (field.name for field in dataclasses.fields(Options))
        known = [name for name in fields if name not in FROM_THE_MODEL]
        for name in options.keys() - known:
            raise UserError(f"{name} is not an option; did you mean {nearest(name, known)}?")
        if options.get("batch_size") is None:
            options["batch_size"] = self._batch_size
        asked = Options(**options).with_defaults(self._defaults, self.languages)
        rows = _BATCHES_AT_ONCE * asked.batch_size * jax.local_device_count()
        # A checked sentence takes a few rows whatever n is, and its chunk keeps its prompt.
        chunks = _chunks(texts, rows // (asked.beams or max(asked.n, 1 if asked.raw else 3)))
        judge = self._judge_for(asked)
        return (result for chunk in chunks for result in self._rewrite(chunk, asked, judge))

    def likelihoods(
        self, pairs: Sequence[tuple[str, str]], lang: str, wanted: Sequence[str]
    ) -> list[dict[str, float]]:
        """What this model makes of each input and output. See `likelihoods.py`."""
        asked = Options(lang=lang, batch_size=self._batch_size)
        asked = asked.with_defaults(self._defaults, self.languages)
        drawer, texts = self._drawer, [text for text, _ in pairs]
        encoded = zip(texts, drawer.tokenizer.encode(texts), strict=True)
        sources = {text: Source(text, ids[: drawer.max_tokens], None) for text, ids in encoded}
        pivots = Pivots(drawer, self.params, asked, list(sources.values()))
        own = [(sources[text], output) for text, output in pairs]
        return likelihoods(drawer, self.params, asked, pivots, own, wanted)

    def _judge_for(self, options: Options) -> Judge | None:
        """It is loaded only for outputs that it may see."""
        if options.raw or not self._load_judge:
            return None
        languages = sorted({str(options.lang), str(options.to)})
        may_read = len(languages) == 1 or self._judge_is_tuned
        if may_read and all(map(self._load_judge().reads, languages)):
            return self._load_judge()
        if options.min_confidence is not None:
            kind = "judge" if may_read else "tuned judge"
            raise ArgumentError(
                f"--min-confidence needs a {kind} that reads {' and '.join(languages)}."
            )
        return None

    def _rewrite(
        self, texts: list[Passage], options: Options, judge: Judge | None
    ) -> Iterator[Result]:
        plans = [self._plan(passage.text, passage.options(options)) for passage in texts]
        pieces = [
            _sentence(passage, place)
            for passage, plan in zip(texts, plans, strict=True)
            if isinstance(plan, list)
            for place in plan
        ]
        rewriter = Rewriter(self._drawer, self.params, options, self._defaults, judge, self._fit)
        done = rewriter.rewrite(pieces)
        for passage, plan in zip(texts, plans, strict=True):
            yield (
                _join(passage, plan, done, options)
                if isinstance(plan, list)
                else refusal(passage.text, plan)
            )

    def _plan(self, text: str, options: Options) -> list[Span] | str:
        """The text's sentences, or why it gets no output."""
        if not isinstance(text, str):
            return f"it is a {type(text).__name__}, not text"
        if len(text) > MAX_CHARACTERS:
            return f"it is over the limit of {MAX_CHARACTERS:,} characters"
        if not text.strip():
            return "it is empty"
        if not files.is_text(text):
            return "it is not UTF-8"
        if options.raw:
            return [Span(0, len(text))]
        places = sentences.split(text, options.route()[0], options.keep)
        # A paragraph shows its language more clearly than its short sentences do.
        return (len(places) > 1 and reason_to_skip_prose(text, options, self.languages)) or places


def _batch_size(generator: Generator, params: Params, shrinks: bool) -> int:
    """A trainer, which needs the memory itself, has no `params` yet."""
    memory = jax.local_devices()[0].memory_stats()
    if memory and params:
        weights = sum(x.addressable_shards[0].data.nbytes for x in jax.tree.leaves(params))
        return generator.rows_that_fit(params, memory["bytes_limit"] - weights)
    # A batch that cannot shrink for a lone sentence must be small where its rows are costly.
    return 16 if optax.tree.size(params) >= quantization.LARGE and not shrinks else 64


def _chunks(texts: Iterable[str | Passage], size: int) -> Iterator[list[Passage]]:
    chunk, characters = [], 0
    for text in texts:
        chunk.append(passage := text if isinstance(text, Passage) else Passage(text))
        characters += len(passage.text) if isinstance(passage.text, str) else 0
        if len(chunk) >= size or characters > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, characters = [], 0
    yield chunk


def _sentence(passage: Passage, place: Span) -> Passage:
    """As the model is to read it."""
    return passage._replace(text=sentences.unquoted(passage.text[place.start : place.end]))


def _join(
    passage: Passage, places: list[Span], done: Mapping[Passage, Result], options: Options
) -> Result:
    """Output i takes each sentence's i-th paraphrase, or starts on that sentence's list again."""
    text, parts = passage.text, [done[_sentence(passage, place)] for place in places]
    if len(parts) == 1:
        whole = [
            p._replace(text=sentences.replace(text, places, [p.text])) for p in parts[0].paraphrases
        ]
        return parts[0]._replace(text=text, paraphrases=whole)
    rejected = sum({part.text: part.rejected for part in parts}.values(), Counter[str]())
    unchanged = [(number, part) for number, part in enumerate(parts, 1) if not part.paraphrases]
    for number, part in unchanged if options.lang != options.to else ():
        if spans.has_prose(part.text, options.keep):
            return Result(text, [], f"sentence {number} has no translation: {part.note}", rejected)

    paraphrases = []
    for i in range(max(len(part.paraphrases) for part in parts)):
        chosen = [p.paraphrases[i % len(p.paraphrases)] if p.paraphrases else None for p in parts]
        texts = [new.text if new else text[a:b] for new, (a, b) in zip(chosen, places, strict=True)]
        score = statistics.fmean(new.score for new in chosen if new)
        chances = [new.confidence for new in chosen if new and new.confidence is not None]
        confidence = math.prod(chances) if chances else None  # Every sentence must be right.
        paraphrases.append(Paraphrase(sentences.replace(text, places, texts), score, confidence))

    notes = [f"sentence {number} is unchanged: {part.note}" for number, part in unchanged[:3]]
    if len(unchanged) > 3:
        notes.append(f"so are {len(unchanged) - 3} more")
    if 0 < len(paraphrases) < options.n:
        notes.append("no sentence has more outputs that pass the checks")
    return Result(text, paraphrases, "; ".join(notes) or None, rejected)
