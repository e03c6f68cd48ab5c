"""Low-rank adapters (Hu et al. 2021, LoRA): a frozen matrix W acts as W + scale * up @ down."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from pg_jax.method import FROZEN
from pg_jax.nn.precision import matmul_transposed
from pg_jax.nn.scan import kept

ADAPTER = "adapter"
ALPHA = 32  # The scale is this over the rank, so that one learning rate suits any rank.
MATRICES = DOWN, UP = "lora_down", "lora_up"
# A pretrained model has none of these, so they are what is trained.
_TRAINED = (DOWN, UP, "language_embedding", "language_output", "target_embedding")


def correction(module: nn.Module, x: jax.Array, features: int, rank: int) -> jax.Array:
    """What the adapter adds to a projection of `x`. It starts at zero."""
    uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform", in_axis=1, out_axis=0)
    down_RxD = module.param(DOWN, uniform, (rank, x.shape[-1]))
    up_FxR = module.param(UP, nn.initializers.zeros, (features, rank))
    return matmul_transposed(kept(ALPHA / rank * matmul_transposed(x, down_RxD)), up_FxR)


def merged(name: str, base: np.ndarray, adapter: Mapping[str, np.ndarray]) -> np.ndarray:
    """One of the base's weights as training saw it, with its adapter added, in float32."""
    base, (module, _, leaf) = _frozen(base), name.rpartition("/")
    if leaf != "kernel":
        return base.astype(np.float32)
    down_RxD, up_FxR = adapter[f"{module}/{DOWN}"], adapter[f"{module}/{UP}"]
    correction_FxD = (ALPHA / len(down_RxD) * up_FxR) @ down_RxD
    return np.add(correction_FxD, base, out=correction_FxD)


def split(params: Any) -> dict[str, Any]:
    """Sets a model's weights apart from its adapter's, with the frozen matrices in bfloat16."""
    arrays = flatten_dict(params)
    adapter = {keys: arrays.pop(keys) for keys in list(arrays) if keys[-1] in _TRAINED}
    frozen = {keys: _frozen(x) for keys, x in arrays.items()}
    return {ADAPTER: unflatten_dict(adapter), FROZEN: unflatten_dict(frozen)}


def joined(params: Any) -> Any:
    """The inverse of `split`: one tree, as the model takes it."""
    return unflatten_dict(flatten_dict(params[ADAPTER]) | flatten_dict(params[FROZEN]))


def _frozen(array: Any) -> Any:
    return array.astype(jnp.bfloat16, copy=False) if array.ndim == 2 else array
