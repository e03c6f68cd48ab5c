"""Loads a DeBERTa classifier from the weights that Hugging Face publishes."""

from typing import Any

import jax
import numpy as np
import safetensors

from pg_jax.decoding.batching import everywhere, spread
from pg_jax.errors import UserError
from pg_jax.judge import bert_weights, deberta
from pg_jax.nn import quantization
from pg_jax.pretrained import safetensors_files

# Options that our blocks lack: the value that we need, and the value if the file gives none.
_NEEDED = {
    "hidden_act": ("gelu", "gelu"),
    "pooler_hidden_act": ("gelu", "gelu"),
    "relative_attention": (True, False),
    "share_att_key": (True, False),
    "norm_rel_ebd": ("layer_norm", "none"),
    "position_biased_input": (False, True),
    "type_vocab_size": (0, 0),
    "conv_kernel_size": (0, 0),
}
_WORDS = "deberta.embeddings.word_embeddings.weight"


def require_supported(name: str, theirs: dict[str, Any]) -> None:
    for option, (needed, default) in _NEEDED.items():
        if (found := theirs.get(option, default)) != needed:
            raise UserError(f"{name} has {option}={found!r}; a DeBERTa must have {needed!r}.")
    kinds = theirs.get("pos_att_type") or []
    if sorted(kinds.split("|") if isinstance(kinds, str) else kinds) != ["c2p", "p2c"]:
        raise UserError(f"{name} has pos_att_type={kinds!r}; a DeBERTa must have c2p and p2c.")


class Deberta:
    """Call it with tokens and lengths, for the logits."""

    def __init__(self, theirs: dict[str, Any], file: str, precision: str):
        farthest = theirs.get("max_relative_positions", -1)
        sizes = deberta.Sizes(
            theirs["num_attention_heads"],
            theirs["intermediate_size"],
            theirs["layer_norm_eps"],
            theirs["position_buckets"],
            farthest if farthest > 0 else theirs["max_position_embeddings"],
        )
        norm, head = deberta.Norm(sizes.norm_epsilon), deberta.Head(len(theirs["id2label"]))
        layer, last = deberta.Layer(sizes), deberta.Layer(sizes, first_token_only=True)
        self._norm, self._layer = jax.jit(norm.apply), jax.jit(layer.apply)
        self._finish = jax.jit(lambda own, *inputs: head.apply(own, last.apply(*inputs)))

        # Two thirds of a multilingual model are its words, of which a job meets few. They stay in
        # the mapped file.
        self._file = safetensors.safe_open(file, "numpy")
        self._words = self._file.get_slice(_WORDS)
        safetensors_files.require_floats(file, _WORDS, self._words)

        def read(prefix: str, shapes: Any) -> Any:
            return {"params": jax.device_get(bert_weights.read_params(file, shapes, prefix))}

        x = np.zeros((1, 1, theirs["hidden_size"]), np.float32)
        self._norm_weights = everywhere(read("embeddings.", bert_weights.shapes(norm, x)))
        self._head_weights = everywhere(read("", bert_weights.shapes(head, x)))
        buckets_PxD = self._norm(
            read("encoder.", bert_weights.shapes(norm, x)),
            safetensors_files.read(file, "deberta.encoder.rel_embeddings.weight"),
        )
        table = deberta.Distances(buckets_PxD, buckets_PxD)
        shapes = bert_weights.shapes(layer, x, np.ones(1, np.int32), table)
        self._layers = [
            _prepared(read(f"encoder.layer.{index}.", shapes), buckets_PxD, precision)
            for index in range(theirs["num_hidden_layers"])
        ]

    def __call__(self, tokens_BxL: np.ndarray, length_B: np.ndarray) -> jax.Array:
        rows = np.stack([self._words[token] for token in tokens_BxL.ravel().tolist()])
        x_BxLxD, lengths = spread((rows.reshape(*tokens_BxL.shape, -1), length_B))
        x_BxLxD = self._norm(self._norm_weights, x_BxLxD)
        for weights, table in self._layers[:-1]:
            x_BxLxD = self._layer(weights, x_BxLxD, lengths, table)
        weights, table = self._layers[-1]
        return self._finish(self._head_weights, weights, x_BxLxD, lengths, table)


def _prepared(weights: Any, buckets_PxD: jax.Array, precision: str) -> tuple[Any, Any]:
    """A layer's packed weights, and its table of distances, which is made before they round."""
    projections = (weights["params"][f"attention.self.{part}_proj"] for part in ("query", "key"))
    table = deberta.Distances(
        *(np.asarray(buckets_PxD) @ own["weight"].T + own["bias"] for own in projections)
    )
    packed = jax.tree.map(
        lambda array: quantization.quantize_weights(array, precision) if array.ndim == 2 else array,
        weights,
    )
    return everywhere((packed, table))
