"""Loads an entailment model, a RoBERTa or a DeBERTa, behind one interface."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from pg_jax import storage
from pg_jax.decoding.batching import everywhere, spread
from pg_jax.judge import bert_weights, deberta, deberta_weights
from pg_jax.pretrained import hub

MULTILINGUAL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
_ROLE = "an entailment model"
_MOST_TOKENS_OF_ONE_LANGUAGE = 200_000


class Classifier(NamedTuple):
    entailment: int  # That label's place among the logits.
    limit: int  # The most tokens of a pair.
    tokenizer: Any
    frame: tuple[list[int], list[int], list[int]]  # The tokens before, between and after.
    logits: Callable[[np.ndarray, np.ndarray], jax.Array]  # Of padded tokens and their lengths.

    @property
    def is_multilingual(self) -> bool:
        """mDeBERTa has 250,000 tokens, and no English encoder has much over half of that."""
        return self.tokenizer.get_vocab_size() > _MOST_TOKENS_OF_ONE_LANGUAGE

    def encode(self, first: str, second: str) -> list[int]:
        before, between, after = self.frame
        one, two = (bert_weights.encode(self.tokenizer, text) for text in (first, second))
        return before + one + between + two + after


def load(name: str, precision: str, adapter: Mapping[str, np.ndarray]) -> Classifier:
    """`name` is a hub name or a folder. Only a DeBERTa can have an adapter."""
    with bert_weights.reading(name, _ROLE):
        theirs = bert_weights.read_config(name, ["roberta", "deberta-v2"])
        entailment = _entailment(theirs)
        if theirs["model_type"] == "roberta":
            model = bert_weights.load(name, len(theirs["id2label"]), precision)
            weights, apply = {"params": everywhere(model.params)}, jax.jit(model.module.apply)
            start, end = theirs["bos_token_id"], theirs["eos_token_id"]
            return Classifier(
                entailment,
                model.limit,
                model.tokenizer,
                ([start], [end, end], [end]),
                lambda *batch: apply(weights, *spread(batch)),
            )
        sizes, tokenizer = deberta_weights.sizes_of(name, theirs), bert_weights.read_tokenizer(name)
        start, end = bert_weights.encode(tokenizer, "", framed=True)
        with storage.local_copy(hub.find(name, hub.WEIGHTS)) as local:
            logits = deberta_weights.Runner(sizes, local, precision, adapter)
        limit = theirs["max_position_embeddings"]
        return Classifier(entailment, limit, tokenizer, ([start], [end], [end]), logits)


def tunable(name: str) -> tuple[deberta.Sizes, int]:
    """A base's sizes, and the place of its label for entailment."""
    with bert_weights.reading(name, _ROLE):
        theirs = bert_weights.read_config(name, ["deberta-v2"])
        return deberta_weights.sizes_of(name, theirs), _entailment(theirs)


def log_odds(logits_BxC: Any, label: int) -> Any:
    """Of one label against all the others, for NumPy's arrays or JAX's."""
    numpy = logits_BxC.__array_namespace__()
    others_BxC = numpy.delete(logits_BxC, label, axis=1)
    return logits_BxC[:, label] - numpy.logaddexp.reduce(others_BxC, axis=1)


def _entailment(theirs: dict[str, Any]) -> int:
    return {label.lower(): int(i) for i, label in theirs["id2label"].items()}["entailment"]
