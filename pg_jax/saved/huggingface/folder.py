"""Writes the weights, the settings, the tokenizer and the card."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from etils import epath

from pg_jax import methods
from pg_jax.config import Config, defaults
from pg_jax.errors import UserError
from pg_jax.lm import difference
from pg_jax.pretrained import hub, settings
from pg_jax.pretrained.families import FAMILIES, OUTPUT_LAYER, Family, stored_as
from pg_jax.saved import outputs
from pg_jax.saved.huggingface import card, vocabulary
from pg_jax.saved.model import NEW_OUTPUT, SavedModel
from pg_jax.text.tokenizers import WORD_KINDS

SHARD_BYTES = 2**31  # Only one shard is in memory at a time.
# Keys of `config.model` that the weights or the chat template carry, or that only training reads.
_CARRIED = ("pretrained", "base_sha256", "lora_rank", "learned_difference", "dropout")


def export(saved: SavedModel, folder: epath.Path, dtype: str) -> None:
    _require_an_equivalent(saved.config)
    model, tokenizer = saved.merged(), saved.tokenizer
    sizes = settings.for_transformers(model.config.model, tokenizer.vocab_size)
    tag = difference.TAGS[difference.asked_level(model.config.decode.difference)]
    theirs = vocabulary.for_transformers(tokenizer, tag * model.config.model.learned_difference)
    ends = {"eos_token_id": tokenizer.eos, "pad_token_id": None, "bos_token_id": theirs.bos}
    decoding = ends | {
        "pad_token_id": tokenizer.eos,
        "max_new_tokens": model.config.data.max_tokens + 1,
        "suppress_tokens": tokenizer.never_generated,
    }
    ours = model.checked_weights(methods.build(model.config, tokenizer))
    shards = _in_shards(_renamed(ours, FAMILIES[model.config.model.blocks], dtype))
    with outputs.drafted(folder, remedy=NEW_OUTPUT) as draft:

        def write(name: str, content: bytes) -> None:
            (draft / name).write_bytes(content)

        file_of, total = dict[str, str](), 0
        for number, (arrays, is_last) in enumerate(shards, 1):
            file = hub.WEIGHTS if is_last and number == 1 else f"model-{number:05}.safetensors"
            write(file, safetensors.numpy.save(arrays, metadata={"format": "pt"}))
            file_of |= dict.fromkeys(arrays, file)
            total += sum(array.nbytes for array in arrays.values())
            arrays.clear()
        if file != hub.WEIGHTS:
            write(hub.INDEX, _json({"metadata": {"total_size": total}, "weight_map": file_of}))
        write("tokenizer.json", json.dumps(theirs.tokenizer).encode())
        write("tokenizer_config.json", _json(theirs.settings))
        write("generation_config.json", json.dumps(decoding).encode())
        write("README.md", card.text(saved, theirs.layout).encode())
        write("config.json", _json(sizes | ends | {"torch_dtype": dtype}))


def _require_an_equivalent(config: Config) -> None:
    if config.method != "lm":
        raise UserError(f"config.method={config.method!r} has no equivalent in transformers.")
    # Any other option must be off, as it is by default. So a new one is refused until it is listed.
    off = defaults("lm").model
    lacking = [
        f"config.model.{key}={value}"
        for key, value in config.model.items()
        if key not in (*settings.KEYS, *_CARRIED) and (key, value) not in off.items()
    ]
    if config.tokenizer.kind in WORD_KINDS:
        lacking.append(f"config.tokenizer.kind={config.tokenizer.kind}")
    if config.model.blocks == "qwen2" and not config.model.pretrained:
        lacking.append("config.model.blocks=qwen2 with a vocabulary that is not Qwen's")
    if lacking:
        raise UserError(
            f"transformers has no equivalent of {', '.join(lacking)}. "
            "To export in this format, train a model without."
        )


def _renamed(
    weights: Iterable[tuple[str, np.ndarray]], family: Family, dtype: str
) -> Iterator[tuple[str, np.ndarray]]:
    thirds: dict[str, dict[int, np.ndarray]] = {}
    for name, array in weights:
        stored = stored_as(family, name)
        if stored.third is not None:
            parts = thirds.setdefault(stored.name, {})
            parts[stored.third] = array
            if len(parts) < 3:
                continue
            array = np.concatenate([parts.pop(third) for third in range(3)])
        array = array - stored.offset if stored.offset else array
        prefix = "" if stored.name.startswith(OUTPUT_LAYER) else family.prefix
        array = array.T if stored.transposed else array
        yield prefix + stored.name, np.ascontiguousarray(array, jnp.dtype(dtype))


def _in_shards(weights: Iterable[tuple[str, np.ndarray]]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each shard, and whether it is the last."""
    shard, size = dict[str, Any](), 0
    for name, array in weights:
        if shard and size + array.nbytes > SHARD_BYTES:
            yield shard, False
            shard, size = {}, 0
        shard[name], size = array, size + array.nbytes
    yield shard, True


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
