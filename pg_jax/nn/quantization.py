"""Weights and caches that are kept in bfloat16 or int8, for decoding, ranking and judging."""

import contextlib
import fnmatch
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import threadpoolctl

from pg_jax.nn.precision import cpu_features, cpu_fix_layout, matmul_transposed, use_bfloat16
from pg_jax.parallel import in_step

PRECISIONS = ("auto", "float32", "bfloat16", "int8")
LARGE = 20_000_000  # Weights. A smaller model stays in a processor's caches, and gains nothing.
_WIDEST_ROTATION = 64
_FEWEST_ROWS = 4  # XLA has no fast kernel for one row in these types.
_ONE_AT_A_TIME = threading.RLock()  # NumPy has one limit on its threads for the whole process.


class Quantized(NamedTuple):
    """An array's rows in bfloat16, or in int8 with a float32 scale for each."""

    values: Any
    scales: Any = None


def choose_precision(asked: str, weights: int) -> str:
    """Resolves "auto" for a model with that many weights, by what the processor can do."""
    if asked != "auto" or weights < LARGE:
        return asked.replace("auto", "float32")
    if jax.default_backend() == "cpu":
        return "int8" if "avx2" in cpu_features() else "float32"
    return "bfloat16" if use_bfloat16("auto") else "float32"


def precision_of(tree: Any) -> str:
    """That of one array, or of a model's matrices."""
    arrays = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Quantized))
    return next((str(x.values.dtype) for x in arrays if isinstance(x, Quantized)), "float32")


def quantize(x: Any, precision: str) -> Any:
    """Packs a NumPy or JAX array along its last axis. In float32 it stays as it is."""
    if precision != "int8":
        return x if precision == "float32" else Quantized(x.astype(jnp.bfloat16))
    x = _rotated(x)
    scales = abs(x).max(axis=-1, keepdims=True).clip(1e-30) / 127
    return Quantized((x / scales).round().astype(np.int8), scales)


def quantize_weights(weights_FxD: np.ndarray, precision: str) -> Any:
    """Takes a block of rows at a time, as an embedding's temporaries would set the peak memory."""
    if precision == "float32":
        return weights_FxD
    blocks = [
        quantize(weights_FxD[i : i + 512], precision) for i in range(0, len(weights_FxD), 512)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """For merging and packing weights. NumPy's other threads would only spin between products."""
    with _ONE_AT_A_TIME, threadpoolctl.threadpool_limits(1, "blas"):
        yield


def is_among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def as_quantized(params: Any, patterns: Sequence[str]) -> Any:
    """Marks the matrices of those names, which are in bfloat16 already, as packed."""

    def mark(path: Any, array: jax.Array) -> Any:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return Quantized(array) if is_among(name, patterns) else array

    return jax.tree.map_with_path(mark, params)


def weight(module: nn.Module, name: str, init: Callable[..., Any], shape: tuple[int, ...]) -> Any:
    """`module.param` for a matrix that may have been packed, whose shape Flax would refuse."""
    found: Any = module.get_variable("params", name)
    return found if isinstance(found, Quantized) else module.param(name, init, shape)


def look_up(embedding_VxD: Any, ids: jax.Array) -> jax.Array:
    if not isinstance(embedding_VxD, Quantized):
        return in_step.look_up(embedding_VxD, ids).astype(float)
    values, scales = jax.tree.map(lambda array: array[ids], embedding_VxD)
    return values.astype(float) if scales is None else _rotated(values * scales)


def project(x: jax.Array, weights_FxD: Any) -> jax.Array:
    """`x @ weights.T`. With quantized weights, the product is taken in their type."""
    if not isinstance(weights_FxD, Quantized):
        return matmul_transposed(x, weights_FxD)
    x_NxD = x.reshape(-1, x.shape[-1])
    filled_NxD = jnp.pad(x_NxD, [(0, max(_FEWEST_ROWS - len(x_NxD), 0)), (0, 0)])
    return row_products(filled_NxD, weights_FxD)[: len(x_NxD)].reshape(*x.shape[:-1], -1)


def row_products(x_NxD: jax.Array, packed_FxD: Quantized) -> jax.Array:
    """Each row of `x` times each packed row. Any leading axes are a batch."""
    own = quantize(x_NxD, precision_of(packed_FxD))
    products = _product("...nd,...fd->...nf", own.values, packed_FxD.values)
    if packed_FxD.scales is None:
        return products
    return products * own.scales * packed_FxD.scales.swapaxes(-1, -2)


def row_sums(weights_NxK: jax.Array, packed_KxD: Quantized) -> jax.Array:
    """Weighted sums of the packed rows, for weights of 0 and up. Any leading axes are a batch."""
    values, scales = packed_KxD
    if scales is None:
        return _product("...nk,...kd->...nd", weights_NxK.astype(values.dtype), values)
    weights_NxK *= scales.swapaxes(-1, -2)
    step_Nx1 = weights_NxK.max(axis=-1, keepdims=True).clip(1e-30) / 127
    levels_NxK = (weights_NxK / step_Nx1).round().astype(np.int8)
    return _rotated(_product("...nk,...kd->...nd", levels_NxK, values) * step_Nx1)


def _product(axes: str, a: jax.Array, b: jax.Array) -> jax.Array:
    sums = jnp.int32 if a.dtype == jnp.int8 else jnp.float32
    product = jnp.einsum(axes, cpu_fix_layout(a), b, preferred_element_type=sums)
    return cpu_fix_layout(product).astype(float)


def _rotated(x: Any) -> Any:
    """Mixes each block of features by a Hadamard matrix (Ashkboos et al. 2024, QuaRot).

    A language model has a few features far larger than the rest, which would leave the others
    with almost no levels. The matrix is its own inverse, so two rotated rows keep their product.
    """
    size = math.gcd(x.shape[-1], _WIDEST_ROTATION)
    return (x.reshape(-1, size) @ _hadamard(size)).reshape(x.shape)


@functools.cache
def _hadamard(size: int) -> np.ndarray:
    signs = np.ones((1, 1))
    while len(signs) < size:
        signs = np.block([[signs, signs], [signs, -signs]])
    return (signs / np.sqrt(size)).astype(np.float32)
