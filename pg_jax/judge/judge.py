"""Asks a judge how likely it is that a paraphrase is right."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pg_jax.decoding.batching import in_batches, padded
from pg_jax.errors import UserError
from pg_jax.judge import classifiers
from pg_jax.nn import quantization
from pg_jax.nn.lora import ADAPTER
from pg_jax.parallel.compilation_cache import keep_compiled_programs
from pg_jax.pretrained import weights
from pg_jax.saved.model import is_model, open_model

_WIDTH_STEP = 8  # Each width compiles, but padding costs as much as text.
_MOST_ROWS = 64  # Each width has its own batches, so larger ones would be mostly padding.
_LEAST_AGREEMENT = 0.5

Pairs = Sequence[tuple[str, str]]


class Judge:
    """A tuned judge reads a pair once. A plain entailment model reads it in both directions."""

    def __init__(self, name: str, precision: str = "float32"):
        """`name` is `ready:judge`, a run or an export; or a plain model's hub name or folder."""
        keep_compiled_programs()
        base, adapter, self._languages = name, {}, ["en"]
        self._name, self._tuned_sha256 = name, ""
        self.is_tuned, self.min_confidence = is_model(name), _LEAST_AGREEMENT
        if self.is_tuned:
            model = open_model(name)
            if (config := model.config).method != "judge":
                raise UserError(f"{name} is not a judge: its config.method is {config.method}.")
            base, self.min_confidence = config.model.pretrained, config.decode.min_confidence
            sha256 = hashlib.sha256(weights.require_base(base, config.model.base_sha256).encode())
            adapter = {key.removeprefix(f"{ADAPTER}/"): array for key, array in model.weights()}
            for key in sorted(adapter):
                sha256.update(adapter[key].tobytes())
            self._tuned_sha256 = sha256.hexdigest()
            self._languages += model.tokenizer.languages
        with quantization.on_one_thread():
            self._model = classifiers.load(base, precision, adapter)

    @functools.cached_property
    def sha256(self) -> str:
        """Of its weights, so a copy under another name has the same."""
        return self._tuned_sha256 or weights.digest(self._name)

    def reads(self, language: str) -> bool:
        return language in self._languages or self._model.is_multilingual

    def log_odds(self, pairs: Pairs, batch_size: int) -> np.ndarray:
        """That each second text is right. For a pair that is too long to read, it is -inf."""
        if self.is_tuned:
            return self._one_way(pairs, batch_size)
        both = self._one_way([*pairs, *(pair[::-1] for pair in pairs)], batch_size)
        return both.reshape(2, -1).min(axis=0)

    def _one_way(self, pairs: Pairs, batch_size: int) -> np.ndarray:
        model = self._model
        encoded = [model.encode(*pair) for pair in pairs]
        fitting = [ids for ids in encoded if len(ids) <= model.limit]

        def run(rows: list[int], width: int) -> jax.Array:
            return model.logits(*padded([fitting[i] for i in rows], width))

        # One pair has tokens enough to keep a CPU busy.
        rows_each = 1 if jax.default_backend() == "cpu" else min(batch_size, _MOST_ROWS)
        logits = in_batches(list(map(len, fitting)), model.limit, rows_each, run, _WIDTH_STEP)
        found = np.full(len(pairs), -np.inf)
        if fitting:
            read = [len(ids) <= model.limit for ids in encoded]
            found[read] = classifiers.log_odds(np.array(logits, float), model.entailment)
        return found


def chance(log_odds: Any) -> Any:
    """The logistic function, in a form that cannot overflow."""
    return np.exp(-np.logaddexp(0, -log_odds))
