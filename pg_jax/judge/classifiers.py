"""Loads a classifier of text pairs, a RoBERTa or a DeBERTa, behind one interface."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from pg_jax import storage
from pg_jax.decoding.batching import everywhere, spread
from pg_jax.errors import UserError
from pg_jax.judge import bert_weights, deberta_weights
from pg_jax.pretrained import hub


class Classifier(NamedTuple):
    labels: list[str]  # In lower case, in the order of the logits.
    limit: int  # The most tokens of a pair.
    tokenizer: Any
    frame: tuple[list[int], list[int], list[int]]  # The tokens before, between and after.
    logits: Callable[[np.ndarray, np.ndarray], jax.Array]  # Of padded tokens and their lengths.

    def encode(self, first: str, second: str) -> list[int]:
        before, between, after = self.frame
        one, two = (bert_weights.encode(self.tokenizer, text) for text in (first, second))
        return before + one + between + two + after


def load(name: str, role: str, precision: str) -> Classifier:
    """`name` is a hub name or a folder."""
    with bert_weights.reading(name, role):
        theirs = json.loads(hub.find(name, "config.json").read_bytes())
        if (kind := theirs["model_type"]) not in ("roberta", "deberta-v2"):
            raise UserError(
                f"{name} has the architecture {kind!r}; {role} must be roberta or deberta-v2."
            )
        labels = [theirs["id2label"][str(i)].lower() for i in range(len(theirs["id2label"]))]
        if kind == "roberta":
            model = bert_weights.load(name, role, classifies=True, precision=precision)
            weights, apply = {"params": everywhere(model.params)}, jax.jit(model.module.apply)
            start, end = theirs["bos_token_id"], theirs["eos_token_id"]
            return Classifier(
                labels,
                model.limit,
                model.tokenizer,
                ([start], [end, end], [end]),
                lambda *batch: apply(weights, *spread(batch)),
            )
        deberta_weights.require_supported(name, theirs)
        tokenizer = bert_weights.read_tokenizer(name)
        start, end = bert_weights.encode(tokenizer, "", framed=True)
        with storage.local_copy(hub.find(name, "model.safetensors")) as local:
            logits = deberta_weights.Deberta(theirs, local, precision)
        limit = theirs["max_position_embeddings"]
        return Classifier(labels, limit, tokenizer, ([start], [end], [end]), logits)
