"""Loads a BERT or RoBERTa from the files that Hugging Face publishes."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util

from pg_jax import storage
from pg_jax.errors import UserError
from pg_jax.judge.bert import Bert
from pg_jax.nn import quantization
from pg_jax.pretrained import hub, safetensors_files
from pg_jax.text.pretrained_tokenizer import library_tokenizer

_FIRST_POSITION = {"bert": 0, "roberta": 2, "xlm-roberta": 2}
# The first BERT checkpoints call a norm's weight and bias gamma and beta.
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


class Loaded(NamedTuple):
    module: Bert
    params: Any
    tokenizer: Any
    limit: int  # The most tokens that it reads.


def load(name: str, classes: int = 0, precision: str = "float32") -> Loaded:
    """`name` is a hub name or a folder. Only RoBERTa's head for classifying is known."""
    theirs = read_config(name, list(_FIRST_POSITION))
    if (activation := theirs["hidden_act"]) != "gelu":
        raise UserError(f"{name} has the activation {activation!r}, but must have GELU.")
    module = Bert(
        theirs["vocab_size"],
        theirs["max_position_embeddings"],
        _FIRST_POSITION[theirs["model_type"]],
        theirs.get("type_vocab_size", 1),
        theirs["num_hidden_layers"],
        theirs["hidden_size"],
        theirs["num_attention_heads"],
        theirs["intermediate_size"],
        theirs["layer_norm_eps"],
        classes,
    )
    tokenizer, one = read_tokenizer(name), np.ones(1, np.int32)
    with storage.local_copy(hub.find(name, hub.WEIGHTS)) as local:
        params = read_params(local, shapes(module, one[None], one), precision=precision)
    return Loaded(module, params, tokenizer, module.positions - module.first_position)


@contextlib.contextmanager
def reading(name: str, role: str) -> Iterator[None]:
    """Reports whatever goes wrong inside as a fault of the model's files."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The tokenizer's library raises the bare Exception.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{name} cannot be read as {role}: {reason}.") from error


def read_config(name: str, kinds: list[str]) -> dict[str, Any]:
    theirs = json.loads(hub.find(name, "config.json").read_bytes())
    if (kind := theirs["model_type"]) not in kinds:
        raise UserError(f"{name} has the architecture {kind!r}, but must be {' or '.join(kinds)}.")
    return theirs


def read_tokenizer(name: str) -> Any:
    return library_tokenizer(hub.find(name, "tokenizer.json").read_text("utf-8"))


def encode(tokenizer: Any, text: str, framed: bool = False) -> list[int]:
    return tokenizer.encode(" ".join(text.split()), add_special_tokens=framed).ids


def shapes(module: nn.Module, *inputs: Any) -> Any:
    return jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]


def read_params(file: str, wanted: Any, prefix: str = "", precision: str = "float32") -> Any:
    """Reads the weights whose shapes are `wanted`, by their modules' names after `prefix`."""
    stored = {_plain_name(name): name for name in safetensors_files.names(file)}

    def take(path: tuple[Any, ...], shape: jax.ShapeDtypeStruct) -> Any:
        layer, leaf = path
        name = stored[f"{prefix}{layer}.{'bias' if leaf == 'bias' else 'weight'}"]
        weight = np.asarray(safetensors_files.read(file, name), np.float32)
        if weight.shape != shape.shape:
            raise ValueError(f"{prefix}{layer} has the shape {weight.shape}, not {shape.shape}")
        return quantization.quantize_weights(weight, precision) if weight.ndim == 2 else weight

    return traverse_util.path_aware_map(take, wanted)


def _plain_name(stored: str) -> str:
    layer, _, leaf = re.sub(r"^(?:bert|roberta|deberta)\.", "", stored).rpartition(".")
    return f"{layer}.{_OLD_NAMES.get(leaf, leaf)}"
