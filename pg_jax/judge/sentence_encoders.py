"""Reads what sentence-transformers keeps beside an encoder's weights."""

from typing import Any

from pg_jax import storage
from pg_jax.errors import UserError
from pg_jax.judge import bert_weights
from pg_jax.pretrained import hub

_ROLE = "a sentence encoder"
_STEPS = ("Transformer", "Pooling", "Normalize")  # The last changes no cosine.


def load(name: str) -> tuple[bert_weights.Loaded, int, bool]:
    """Returns the model, the most tokens that it reads, and whether it reads them in lower case.

    A plain BERT is taken as that library takes it, with the mean of its states.
    """
    with bert_weights.reading(name, _ROLE):
        for module in _settings(name, "modules.json"):
            if (step := module["type"].rpartition(".")[2]) not in _STEPS:
                raise UserError(f"{name} has a {step} layer; {_ROLE} must end in mean pooling.")
            if step == "Pooling":
                _require_the_mean(name, _settings(name, f"{module['path']}/config.json"))
        model, own = bert_weights.load(name), _settings(name, "sentence_bert_config.json")
        limit = own.get("max_seq_length")
        limit = limit or _settings(name, "tokenizer_config.json").get("model_max_length")
        return model, min(limit or model.limit, model.limit), bool(own.get("do_lower_case"))


def _require_the_mean(name: str, pooling: dict[str, Any]) -> None:
    ways = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    way = pooling.get("pooling_mode") or ", ".join(ways)
    if way not in ("mean", "pooling_mode_mean_tokens"):
        raise UserError(f"{name} pools by {way}; {_ROLE} must end in mean pooling.")


def _settings(name: str, file: str) -> Any:
    try:
        return storage.read_json(hub.find(name, file))
    except hub.NoSuchFileError:
        return {}
