"""Asks a pretrained entailment model whether two English sentences mean the same."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import safetensors.numpy
import tokenizers
from flax import traverse_util

from pg_jax.errors import UserError
from pg_jax.models.classifier import Classifier
from pg_jax.paraphrasing.batching import in_batches, padded, spread
from pg_jax.training import sharding

FILES = ("config.json", "tokenizer.json", "model.safetensors")
_STORED_AS = {"kernel": "weight", "scale": "weight", "embedding": "weight", "bias": "bias"}


class Judge:
    def __init__(self, name: str, read: Callable[[str], bytes]):
        """`read` gives each of `FILES`."""
        config, tokenizer, weights = map(read, FILES)
        try:
            theirs = json.loads(config)
            self._model = _classifier(name, theirs)
            labels = {label.lower(): int(i) for i, label in theirs["id2label"].items()}
            self._entailment = labels["entailment"]
            self._start, self._end = theirs["bos_token_id"], theirs["eos_token_id"]
            self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer.decode()).compile()
            self._params = _params(self._model, safetensors.numpy.load(weights))
        except UserError:
            raise
        except Exception as error:  # The tokenizer's library raises the bare Exception.
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UserError(f"{name} cannot be read as an entailment model: {reason}.") from error
        self._limit = self._model.positions - 2
        self._logits = jax.jit(self._model.apply)

    def agreement(self, pairs: Sequence[tuple[str, str]], batch_size: int) -> list[float]:
        """The lesser of the chances that each side entails the other; 0 if they are too long."""
        encoded = [[self._encode(text) for text in pair] for pair in pairs]
        laid_out = [
            [self._start, *first, self._end, self._end, *second, self._end]
            for sides in encoded
            for first, second in (sides, sides[::-1])
        ]

        def run(rows: list[int], width: int) -> jax.Array:
            batch = padded([laid_out[i][:width] for i in rows], width)
            return self._logits({"params": self._params}, *spread(batch))

        lengths = np.array([len(ids) for ids in laid_out])
        # Few pairs fit in 16 tokens, too few to be worth a compilation.
        logits = in_batches(np.maximum(lengths, 32).tolist(), self._limit, batch_size, run)
        odds = np.exp(np.reshape(logits, (-1, self._model.classes)), dtype=float)
        chances = odds[:, self._entailment] / odds.sum(axis=1) * (lengths <= self._limit)
        return chances.reshape(-1, 2).min(axis=1).tolist()

    def _encode(self, text: str) -> list[int]:
        spaced = " ".join(text.split())
        found = self._tokenizer.encode(spaced, add_special_tokens=False, encode_special_tokens=True)
        return [int(i) for i in found.ids]


def _classifier(name: str, theirs: dict[str, Any]) -> Classifier:
    if (kind := theirs["model_type"]) != "roberta" or theirs["hidden_act"] != "gelu":
        raise UserError(
            f"{name} has the architecture {kind!r}; a judge must be roberta, with GELU."
        )
    return Classifier(
        theirs["vocab_size"],
        theirs["max_position_embeddings"],
        theirs["num_hidden_layers"],
        theirs["hidden_size"],
        theirs["num_attention_heads"],
        theirs["intermediate_size"],
        theirs["layer_norm_eps"],
        len(theirs["id2label"]),
    )


def _params(model: Classifier, stored: dict[str, np.ndarray]) -> Any:
    stored = {name.removeprefix("roberta."): array for name, array in stored.items()}
    shapes = jax.eval_shape(model.init, jax.random.key(0), *padded([[0]], 1))["params"]

    def load(path: tuple[Any, ...], shape: jax.ShapeDtypeStruct) -> np.ndarray:
        module, leaf = path
        weight = np.asarray(stored[f"{module}.{_STORED_AS[leaf]}"], np.float32)
        weight = weight.T if leaf == "kernel" else weight
        if weight.shape != shape.shape:
            raise ValueError(f"{module} has the shape {weight.shape}, not {shape.shape}")
        return weight

    params = traverse_util.path_aware_map(load, shapes)
    return jax.device_put(params, sharding.replicated(sharding.local_mesh()))
