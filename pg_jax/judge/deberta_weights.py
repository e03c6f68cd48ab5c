"""Loads a DeBERTa classifier from the weights that Hugging Face publishes."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import safetensors
from flax.traverse_util import flatten_dict, unflatten_dict

from pg_jax.decoding.batching import everywhere, spread
from pg_jax.errors import UserError
from pg_jax.judge import bert_weights, deberta
from pg_jax.nn import lora, quantization
from pg_jax.parallel.compilation_cache import QUICK_TO_COMPILE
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
_BUCKETS = "deberta.encoder.rel_embeddings.weight"


def sizes_of(name: str, theirs: dict[str, Any]) -> deberta.Sizes:
    """From the model's config.json."""
    for option, (needed, default) in _NEEDED.items():
        if (found := theirs.get(option, default)) != needed:
            raise UserError(f"{name} has {option}={found!r}; a DeBERTa must have {needed!r}.")
    kinds = theirs.get("pos_att_type") or []
    if sorted(kinds.split("|") if isinstance(kinds, str) else kinds) != ["c2p", "p2c"]:
        raise UserError(f"{name} has pos_att_type={kinds!r}; a DeBERTa must have c2p and p2c.")
    farthest = theirs.get("max_relative_positions", -1)
    return deberta.Sizes(
        theirs["vocab_size"],
        theirs["num_hidden_layers"],
        theirs["hidden_size"],
        theirs["num_attention_heads"],
        theirs["intermediate_size"],
        theirs["layer_norm_eps"],
        theirs["position_buckets"],
        farthest if farthest > 0 else theirs["max_position_embeddings"],
        len(theirs["id2label"]),
    )


def read_part(file: str, sizes: deberta.Sizes, part: str, shapes: Any) -> Any:
    """One of the top-level modules of `deberta.Deberta`, in float32."""
    index = sizes.layers - 1 if part == "last" else part.removeprefix("block_")
    prefixes = {"embeddings": "embeddings.", "encoder": "encoder.", "head": ""}
    return bert_weights.read_params(file, shapes, prefixes.get(part, f"encoder.layer.{index}."))


class Runner:
    """Call it with tokens and lengths, for the logits. One compiled layer serves for all.

    `adapter` has a tuned judge's weights by name. They are added into the base's.
    """

    def __init__(
        self, sizes: deberta.Sizes, file: str, precision: str, adapter: Mapping[str, np.ndarray]
    ):
        norm, head = nn.LayerNorm(sizes.norm_epsilon), deberta.Head(sizes)
        layer = deberta.Layer(sizes)
        self._norm, self._layer, self._head = (
            jax.jit(part.apply, compiler_options=QUICK_TO_COMPILE) for part in (norm, layer, head)
        )

        # Two thirds of a multilingual model are its words, of which a job meets few. They stay in
        # the mapped file.
        self._file = safetensors.safe_open(file, "numpy")
        self._words = self._file.get_slice(_WORDS)
        safetensors_files.require_floats(file, _WORDS, self._words)

        def read(part: str, shapes: Any) -> Any:
            arrays = flatten_dict(read_part(file, sizes, part, shapes), sep="/")
            if adapter:
                arrays = {k: lora.merged(f"{part}/{k}", x, adapter) for k, x in arrays.items()}
            return unflatten_dict(arrays, sep="/")

        x = np.zeros((1, 2, sizes.width), np.float32)
        norm_shapes = {"LayerNorm": bert_weights.shapes(norm, x)}
        self._norm_weights = everywhere({"params": read("embeddings", norm_shapes)["LayerNorm"]})
        self._head_weights = everywhere({"params": read("head", bert_weights.shapes(head, x))})
        buckets_PxD = self._norm(
            {"params": read("encoder", norm_shapes)["LayerNorm"]},
            safetensors_files.read(file, _BUCKETS).astype(np.float32),
        )
        shapes = bert_weights.shapes(layer, x, np.ones(1, np.int32), buckets_PxD)
        parts = [*(f"block_{index}" for index in range(sizes.layers - 1)), "last"]
        self._layers = [_prepared(read(part, shapes), buckets_PxD, precision) for part in parts]

    def __call__(self, tokens_BxL: np.ndarray, length_B: np.ndarray) -> jax.Array:
        distinct, place_BxL = np.unique_inverse(tokens_BxL)
        rows = np.stack([self._words[token] for token in distinct.tolist()], dtype=np.float32)
        x_BxLxD, lengths = spread((rows[place_BxL], length_B))
        x_BxLxD = self._norm(self._norm_weights, x_BxLxD)
        for weights, table in self._layers:
            x_BxLxD = self._layer(weights, x_BxLxD, lengths, table)
        return self._head(self._head_weights, x_BxLxD[:, :1])


def _prepared(weights: Any, buckets_PxD: jax.Array, precision: str) -> tuple[Any, Any]:
    """A layer's quantized weights, and its table of distances, which is made before they round."""
    projections = (weights[f"attention.self.{part}_proj"] for part in ("query", "key"))
    table = deberta.Distances(
        *(np.asarray(buckets_PxD) @ own["kernel"].T + own["bias"] for own in projections)
    )
    quantized = jax.tree.map(
        lambda array: quantization.quantize_weights(array, precision) if array.ndim == 2 else array,
        weights,
    )
    return everywhere(({"params": quantized}, table))
