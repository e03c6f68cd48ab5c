"""Writes the weights, the settings, the tokenizer and the card."""

import json
from collections.abc import Iterable, Iterator

import jax.numpy as jnp
import numpy as np
from etils import epath

from pg_jax import methods, storage
from pg_jax.config import Config, defaults
from pg_jax.errors import UserError
from pg_jax.lm import difference
from pg_jax.pretrained import hub, safetensors_files, settings
from pg_jax.pretrained.families import FAMILIES, OUTPUT_LAYER, Family, stored_as
from pg_jax.saved import outputs
from pg_jax.saved.huggingface import card, vocabulary
from pg_jax.saved.model import NEW_OUTPUT, SavedModel
from pg_jax.text.tokenizers import WORD_KINDS

SHARD_BYTES = 2**31  # Only one shard is in memory at a time.
_SHARD = "model-{:05}.safetensors"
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
    with outputs.drafted(folder, remedy=NEW_OUTPUT) as draft:
        _write_weights(draft, _renamed(ours, FAMILIES[model.config.model.blocks], dtype))
        (draft / "tokenizer.json").write_text(json.dumps(theirs.tokenizer))
        storage.write_json(draft / "tokenizer_config.json", theirs.settings)
        (draft / "generation_config.json").write_text(json.dumps(decoding))
        (draft / "README.md").write_bytes(card.text(saved, theirs.layout).encode())
        storage.write_json(draft / "config.json", sizes | ends | {"torch_dtype": dtype})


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


def _write_weights(folder: epath.Path, weights: Iterable[tuple[str, np.ndarray]]) -> None:
    """Writes one file if they fit in it, or else shards and their index."""
    shard: dict[str, np.ndarray] = {}
    file_of: dict[str, str] = {}
    number, total = 1, 0

    def write_shard(file: str) -> None:
        safetensors_files.write(folder / file, shard, format="pt")
        file_of.update(dict.fromkeys(shard, file))
        shard.clear()

    for name, array in weights:
        if shard and sum(held.nbytes for held in shard.values()) + array.nbytes > SHARD_BYTES:
            write_shard(_SHARD.format(number))
            number += 1
        shard[name] = array
        total += array.nbytes
    write_shard(_SHARD.format(number) if number > 1 else hub.WEIGHTS)
    if number > 1:
        index = {"metadata": {"total_size": total}, "weight_map": file_of}
        storage.write_json(folder / hub.INDEX, index)
