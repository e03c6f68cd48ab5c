"""Mixed precision: when to use bfloat16, and matrix products that are fast in it."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.parallel import in_step


def use_bfloat16(precision: str, with_amx: bool = True) -> bool:
    """Resolves `config.train.precision`: "auto" means bfloat16 where that is faster."""
    if precision != "auto":
        return precision == "bfloat16"
    device = jax.devices()[0]
    if device.platform != "cpu":
        return float(getattr(device, "compute_capability", 8)) >= 8  # GPUs since Ampere, and TPUs.
    # Without AMX, Intel's AVX-512 has the instruction too, but at half the speed of float32.
    has_amx = with_amx and "amx_bf16" in cpu_features()
    return has_amx or {"AuthenticAMD", "avx512_bf16"} <= cpu_features()


@functools.cache
def cpu_features() -> frozenset[str]:
    """The words of Linux's description of the processor. Elsewhere there are none."""
    cpuinfo = Path("/proc/cpuinfo")
    return frozenset(cpuinfo.read_text().split() if cpuinfo.exists() else ())


def activation_type(bfloat16: bool) -> jnp.dtype:
    return jnp.dtype(jnp.bfloat16 if bfloat16 else jnp.float32)


def matmul(x: jax.Array, weights_DxF: jax.Array, bfloat16: bool = False) -> jax.Array:
    """`x @ weights`, in the type of `x`. Its sums are always taken in float32.

    The operands are rounded to bfloat16 if that is asked for, or if it is the type of `x`.
    `weights` is one matrix, or else has the same leading axes as `x`.
    """
    return _product(x, weights_DxF, False, bfloat16 or x.dtype == jnp.bfloat16, x.dtype)


def matmul_transposed(x: jax.Array, weights_FxD: jax.Array, bfloat16: bool = False) -> jax.Array:
    """The same for `x @ weights.T`, with no copy of the weights."""
    return _product(x, weights_FxD, True, bfloat16 or x.dtype == jnp.bfloat16, x.dtype)


def summed_outer_products(
    a: jax.Array, b: jax.Array, bfloat16: bool, result: jnp.dtype, batch_axes: int = 0
) -> jax.Array:
    """`a.T @ b`, summed over all axes but the last and the first `batch_axes`."""
    a, b = (x.astype(activation_type(bfloat16)) for x in (a, b))
    if not _on_one_cpu():
        batch, summed = range(batch_axes), range(batch_axes, a.ndim - 1)
        return _dot(a, b, ((summed, summed), (batch, batch)), result)
    # Its fast kernels need a transpose written out, so take the narrower operand's.
    a, b = (x.reshape(*x.shape[:batch_axes], -1, x.shape[-1]) for x in (a, b))
    if a.shape[-1] <= b.shape[-1]:
        return _product(_transposed(a), b, False, bfloat16, result)
    return _transposed(_product(_transposed(b), a, False, bfloat16, result))


# Autodiff would leave two of every three products in float32, and transpose the wider operand.
@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _product(
    a: jax.Array, b: jax.Array, transposed: bool, bfloat16: bool, result: jnp.dtype
) -> jax.Array:
    if bfloat16:
        a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    elif b.dtype != a.dtype:
        b = _widened_for(a, b) if _on_one_cpu() else b.astype(a.dtype)
    rows = a.reshape(-1, a.shape[-1]) if b.ndim == 2 and _on_one_cpu() else a
    batch = range(b.ndim - 2)
    axes = ([rows.ndim - 1], [b.ndim - 2 + transposed]), (batch, batch)
    return _dot(rows, b, axes, result).reshape(*a.shape[:-1], -1)


def _forward(a: jax.Array, b: jax.Array, *options: Any) -> Any:
    return _product(a, b, *options), (a, b)


def _backward(
    transposed: bool, bfloat16: bool, result: jnp.dtype, operands: Any, gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    a, b = operands
    left, right = (gradient, a) if transposed else (a, gradient)
    by_a = _product(gradient, b, not transposed, bfloat16, a.dtype)
    return by_a, summed_outer_products(left, right, bfloat16, b.dtype, b.ndim - 2)


_product.defvjp(_forward, _backward)


def _dot(a: jax.Array, b: jax.Array, axes: Any, result: jnp.dtype) -> jax.Array:
    dot = functools.partial(jax.lax.dot_general, dimension_numbers=axes)
    if a.dtype == jnp.float32:
        return dot(a, b).astype(result)
    if _on_one_cpu():  # Its fast kernel gives only float32.
        a, b = _through_a_barrier(a), _through_a_barrier(b)
        return _through_a_barrier(dot(a, b, preferred_element_type=float)).astype(result)
    if in_step.platform() == "cpu":
        return dot(a.astype(float), b.astype(float)).astype(result)
    if in_step.platform() == "gpu":
        # XLA would join products that share an operand, and copy the other operands to do so.
        a, b = jax.lax.optimization_barrier((a, b))
    return dot(a, b, preferred_element_type=result)


def _on_one_cpu() -> bool:
    """What suits a CPU's kernels flattens arrays, which would gather any that are split."""
    return in_step.platform() == "cpu" and not in_step.may_be_split()


def aligned(x: jax.Array, *axes: int) -> jax.Array:
    """Pads `axes` with zeros to multiples of 8, which a GPU's fast products need."""
    return jnp.pad(x, [(0, -size % 8 if axis in axes else 0) for axis, size in enumerate(x.shape)])


def _widened_for(x: jax.Array, weights: jax.Array) -> jax.Array:
    """A float32 copy that waits for `x`, or XLA would make and hold every layer's at the start."""
    return weights.astype(jnp.float32) + 0 * x.ravel()[0]


def _transposed(x: jax.Array) -> jax.Array:
    return jax.lax.optimization_barrier(jax.lax.optimization_barrier(x).mT)


def cpu_fix_layout(x: jax.Array) -> jax.Array:
    """On a CPU, fixes an array's type and layout, which a product in bfloat16 or int8 needs.

    XLA folds a transpose into the product that it feeds, even through a barrier, and then takes
    that product in float32. A flat array has no transpose to fold.
    """
    return jax.lax.platform_dependent(x, cpu=_through_a_barrier, default=lambda x: x)


def _through_a_barrier(x: jax.Array) -> jax.Array:
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)


def cpu_materialize(x: jax.Array) -> jax.Array:
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)
