"""Samples, BLEU and the copy rate at each evaluation, for TensorBoard and for keeping the best."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from etils import epath

from pg_jax.config import Config
from pg_jax.data.examples import POSITIVE, Example
from pg_jax.data.store import TokenStore
from pg_jax.errors import UserError
from pg_jax.evaluation.measures.bleu import Bleu, ibleu
from pg_jax.evaluation.measures.faults import is_copy
from pg_jax.method import Stage, State
from pg_jax.parallel import sharding
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.text.tokenizers import CopyingWords, Tokenizer
from pg_jax.training import best, tensorboard

if TYPE_CHECKING:  # It imports TensorFlow.
    from clu.metric_writers import MetricWriter

_SAMPLE_DRAWS, _DRAWS_SHOWN = 5, 3
# The HParams tab opens with the first five tags by name, so these are written again as `final/`.
_FINAL = "loss", "bleu", "ibleu", "copy_rate", "accuracy"

log = logging.getLogger(__name__)


class Validation:
    """It uses the same pairs each time, as the model reads them."""

    def __init__(
        self,
        stores: Mapping[str, TokenStore],
        tokenizer: Tokenizer,
        model: Paraphraser | None,
        train: Config,
        best_folder: epath.Path,
        last_step: int,
    ):
        self._model, self._metric, self._best_folder = model, train.keep_best, best_folder
        self._last_step = last_step
        shown = stores["validation"] or stores["train"]
        sampled, scored = (train.sample_sentences, train.eval_sentences) if model else (0, 0)
        self._sampled = _drawn(shown, range(len(shown)), sampled, tokenizer)
        groups = [group for group in stores["validation"].groups if group.label == POSITIVE]
        positives = [i for group in groups for i in range(group.start, group.start + group.size)]
        self._scored = _drawn(stores["validation"], positives, scored, tokenizer)
        supervised = any(pair.source_lang == pair.target_lang for pair in self._scored)
        if not {"bleu": self._scored, "ibleu": supervised}.get(self._metric, True):
            raise UserError(
                f"config.train.keep_best={self._metric} needs config.train.eval_sentences, and "
                f"validation pairs{' in one language' * (self._metric == 'ibleu')}."
            )

    def evaluate_and_sample(
        self,
        writer: "MetricWriter",
        stage: Stage,
        step: int,
        state: State,
        metrics: dict[str, float],
    ) -> None:
        scores = {}
        if model := self._model:
            model.params = sharding.for_decoding(state.params)
            self._write_samples(model, writer, step)
            scores = self._scores(model) if stage.on_pairs and self._scored else {}
            model.params = None  # The next step needs the memory.
        if scores:
            writer.write_scalars(step, {f"validation/{k}": value for k, value in scores.items()})
            log.info(f"Validation BLEU {scores['bleu']:.1f}, copies {scores['copy_rate']:.0f}%.")
        found = metrics | scores
        if step == self._last_step:
            writer.write_scalars(step, {f"final/{k}": found[k] for k in _FINAL if k in found})
        if stage.on_pairs and (value := found.get(self._metric)) is not None:
            best.keep_if_best(self._best_folder, self._metric, value, step, state)

    def _write_samples(self, model: Paraphraser, writer: "MetricWriter", step: int) -> None:
        """Raw outputs by the model's own decoding: for a GAN, greedy, each from its own z."""
        distinct, header = [], ["Input", *(f"Draw {i + 1}" for i in range(_DRAWS_SHOWN))]
        for language in dict.fromkeys(pair.source_lang for pair in self._sampled):
            texts = [pair.source for pair in self._sampled if pair.source_lang == language]
            outputs = model.paraphrase(texts, n=_SAMPLE_DRAWS, lang=language, raw=True)
            answered = [(text, drawn) for text, drawn in zip(texts, outputs, strict=True) if drawn]
            distinct += [len(set(drawn)) for _, drawn in answered]
            rows = [[text, *drawn[:_DRAWS_SHOWN]] for text, drawn in answered]
            writer.write_texts(step, {f"samples/{language}": tensorboard.table(header, rows)})
        if distinct:
            writer.write_scalars(step, {"validation/distinct_outputs": float(np.mean(distinct))})

    def _scores(self, model: Paraphraser) -> dict[str, float]:
        """Greedy. BLEU is in each pair's own direction; copies are counted among paraphrases."""
        by_direction = defaultdict(list)
        for pair in self._scored:
            by_direction[pair.source_lang, pair.target_lang].append(pair)
        everything, same_language, copies = [], [], list[bool]()
        for (a, b), pairs in by_direction.items():
            sources, bleu = [pair.source for pair in pairs], Bleu(b, lowercase=False)
            outputs = {to: _greedy(model, sources, a, to) for to in dict.fromkeys((a, b))}
            copies += map(is_copy, outputs[a], sources)
            for pair, text in zip(pairs, outputs[b], strict=True):
                everything.append(bleu.numbers(text, [pair.target]))
                if a == b:
                    same_language.append((everything[-1], bleu.numbers(text, [pair.source])))
        scores = {"bleu": bleu.corpus(np.sum(everything, 0)), "copy_rate": 100 * np.mean(copies)}
        if same_language:
            scores["ibleu"] = ibleu(*map(bleu.corpus, np.sum(same_language, 0)))
        return {name: float(value) for name, value in scores.items()}


def _greedy(model: Paraphraser, texts: list[str], language: str, to: str) -> list[str]:
    outputs = model.paraphrase(texts, n=1, lang=language, to=to, raw=True, temperature=0)
    return ["".join(drawn) for drawn in outputs]


def _drawn(
    store: TokenStore, among: Sequence[int], count: int, tokenizer: Tokenizer
) -> list[Example]:
    """A fixed random choice of a store's examples, as text."""
    if not (count := min(count, len(among))):
        return []
    chosen = [among[i] for i in np.random.default_rng(0).choice(len(among), count, replace=False)]
    pairs = store.read(np.array(chosen), max(group.length for group in store.groups))
    spell = tokenizer.with_stand_ins if isinstance(tokenizer, CopyingWords) else tokenizer.decode
    return [
        Example(
            spell(source[:source_length]),
            spell(target[:target_length]),
            tokenizer.languages[a],
            tokenizer.languages[b],
        )
        for source, source_length, a, target, target_length, b in zip(*pairs, strict=True)
    ]
