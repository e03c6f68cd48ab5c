"""Turns a pretrained model's config.json into our `config.model` keys, and back."""

from typing import Any

from pg_jax import storage
from pg_jax.config import Config, replace
from pg_jax.errors import UserError
from pg_jax.pretrained import hub
from pg_jax.pretrained.families import FAMILIES, NEEDED, Family

Settings = dict[str, Any]

# Keys that only some families have, with the value that the others imply.
_IMPLIED = {
    "kv_heads": 0,
    "head_width": 0,
    "attention_scale": 0.0,
    "window": 0,
    "global_every": 0,
    "rotary_scaling": 1.0,
    "rotary_trained_length": 0,
    "window_rotary_base": 0.0,
}
KEYS = ("blocks", *FAMILIES["llama"].settings, *_IMPLIED)
_LLAMA3_BAND = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}  # `rotary_speeds` has only this.
_GEMMA3_DEFAULTS = {"vocab_size": 262_208, "query_pre_attn_scalar": 256}


def resolve(config: Config, saved: Config | None) -> Config:
    """Gives the config its pretrained model's sizes. A run that has begun needs no hub for it."""
    model = config.model.get("pretrained")
    if not model or "blocks" not in config.model:  # Only a language model has its sizes as keys.
        return config
    if saved and saved.model.get("pretrained") == model:
        sizes, vocab_size = {key: saved.model[key] for key in KEYS}, saved.tokenizer.vocab_size
    else:
        sizes, vocab_size = _read(model)
    vocabulary = {"tokenizer.kind": "pretrained", "tokenizer.vocab_size": vocab_size}
    return replace(config, {f"model.{key}": size for key, size in sizes.items()} | vocabulary)


def for_transformers(model: Config, vocab_size: int) -> Settings:
    """A config.json for this `config.model`, in the spelling that every version reads."""
    family, ours = FAMILIES[model.blocks], model.to_dict()
    ours |= {"kv_heads": model.kv_heads or model.heads}
    ours |= {"head_width": model.head_width or model.width // model.heads}
    theirs = {"architectures": [family.architecture], "model_type": family.model_type}
    theirs |= {"vocab_size": vocab_size, **family.fixed}  # type: ignore[dict-item]
    theirs |= {name: ours[key] for key, (name, _) in family.settings.items()}
    theirs |= _rotary_scaling(model) | _windows(model, ours["head_width"])
    # Reading it back shows which of our keys the family has no word for.
    found = _plain(_sizes(family, theirs) | {"blocks": model.blocks})
    for key, value in _plain({key: model[key] for key in found}).items():
        if found[key] != value:
            raise UserError(
                f"config.model.{key}={value!r} has no equivalent in {family.architecture}."
            )
    return theirs


def _read(model: str) -> tuple[Settings, int]:
    path = hub.find(model, "config.json")
    try:
        theirs = storage.read_json(path)
        kind = str(theirs.get("model_type"))
    except (ValueError, AttributeError):
        raise UserError(f"{path} is not a JSON object.") from None
    if theirs.get("quantization_config"):
        raise UserError(f"{model} is quantised. Give the model that it was made from.")
    if kind == "gemma3":  # It also sees pictures, and we take the part that reads.
        kind, theirs = "gemma3_text", theirs.get("text_config") or {}
    blocks = next((name for name, family in FAMILIES.items() if family.model_type == kind), None)
    if not blocks:
        raise UserError(
            f"{model} has the architecture {kind!r}; only {', '.join(FAMILIES)} can be read."
        )
    theirs = _GEMMA3_DEFAULTS | theirs if blocks == "gemma3" else theirs
    try:
        return _sizes(FAMILIES[blocks], theirs) | {"blocks": blocks}, theirs["vocab_size"]
    except KeyError as error:
        raise UserError(f"{path} lacks {error}.") from None
    except (AttributeError, TypeError, ZeroDivisionError):
        raise UserError(f"{path} has a setting of the wrong type.") from None
    except UserError as error:
        raise UserError(f"{model} has {error}") from None


def _sizes(family: Family, theirs: Settings) -> Settings:
    theirs = _in_the_older_spelling(theirs)
    for key, needed in family.fixed.items():
        _require(theirs, key, needed)
    sizes: Settings = dict(_IMPLIED)
    for key, (name, default) in family.settings.items():
        value = theirs[name] if default is NEEDED else theirs.get(name, default)
        sizes[key] = float(value) if type(default) is float else 0 if value is None else value
    sizes["inner_width"] = sizes["inner_width"] or 4 * sizes["width"]
    if sizes["head_width"] * sizes["heads"] == sizes["width"]:
        sizes["head_width"] = 0
    if "global_every" in family.settings:
        sizes["attention_scale"] = theirs["query_pre_attn_scalar"] ** -0.5
        _require(theirs, "layer_types", _layer_types(sizes["layers"], sizes["global_every"]))
    scaling = theirs.get("rope_scaling") or {}
    kind = scaling.get("rope_type", scaling.get("type", "default"))
    if kind not in ("default", "linear", "llama3"):
        raise UserError(f"rope_type={kind!r}; our blocks have default, linear and llama3.")
    if kind != "default" and "rotary_base" in sizes:
        sizes["rotary_scaling"] = float(scaling["factor"])
    if kind == "llama3" and "rotary_base" in sizes:
        sizes["rotary_trained_length"] = scaling["original_max_position_embeddings"]
        for key, needed in _LLAMA3_BAND.items():
            _require(scaling, key, needed)
    return sizes


def _in_the_older_spelling(theirs: Settings) -> Settings:
    """Version 5 of `transformers` gathers the rotary settings, and lists every layer's kind."""
    theirs, rotary = dict(theirs), theirs.get("rope_parameters") or {}
    if local := rotary.get("sliding_attention"):
        _require(local, "rope_type", "default")
        theirs["rope_local_base_freq"], rotary = local["rope_theta"], rotary["full_attention"]
    if rotary:
        theirs |= {"rope_scaling": rotary} | {k: v for k, v in rotary.items() if k == "rope_theta"}
    if kinds := theirs.get("layer_types"):
        full = "full_attention"
        theirs["sliding_window_pattern"] = kinds.index(full) + 1 if full in kinds else 0
    return theirs


def _require(theirs: Settings, key: str, needed: Any) -> None:
    if (value := theirs.get(key)) not in (None, needed):
        raise UserError(f"{key}={value!r}; our blocks need {needed!r}.")


def _layer_types(layers: int, global_every: int) -> list[str]:
    is_global = (global_every and layer % global_every == 0 for layer in range(1, layers + 1))
    return ["full_attention" if full else "sliding_attention" for full in is_global]


def _rotary_scaling(model: Config) -> Settings:
    if model.rotary_scaling == 1:
        return {}
    scaling = {"rope_type": "linear", "factor": model.rotary_scaling}
    if length := model.rotary_trained_length:
        scaling |= {"rope_type": "llama3", "original_max_position_embeddings": length}
        scaling |= _LLAMA3_BAND
    return {"rope_scaling": scaling}


def _windows(model: Config, head_width: int) -> Settings:
    if model.blocks != "gemma3":
        return {"sliding_window": model.window or None} if model.blocks == "mistral" else {}
    return {
        "layer_types": _layer_types(model.layers, model.global_every if model.window else 1),
        "sliding_window": model.window or model.max_length,
        "rope_local_base_freq": model.window_rotary_base or model.rotary_base,
        "query_pre_attn_scalar": round((model.attention_scale or head_width**-0.5) ** -2),
    }


def _plain(sizes: Settings) -> Settings:
    """One spelling for sizes that mean the same."""
    plain = dict(sizes)
    plain["kv_heads"] = sizes["kv_heads"] or sizes["heads"]
    plain["head_width"] = sizes["head_width"] or sizes["width"] // sizes["heads"]
    plain["attention_scale"] = sizes["attention_scale"] or plain["head_width"] ** -0.5
    if sizes["rotary_scaling"] == 1:
        plain["rotary_trained_length"] = 0
    if not sizes["window"] or sizes["global_every"] == 1:
        plain |= {"window": 0, "global_every": 0, "window_rotary_base": 0}
    elif sizes["global_every"] > sizes["layers"]:
        plain["global_every"] = 0
    if plain["window"] and sizes["rotary_scaling"] == 1 and "rotary_base" in sizes:
        plain["window_rotary_base"] = sizes["window_rotary_base"] or sizes["rotary_base"]
    return plain
