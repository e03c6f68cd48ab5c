"""Mixed precision: when to use bfloat16, and matrix products that are fast in it."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp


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
    return _apply(x, weights_DxF, bfloat16, transposed=False)


def matmul_transposed(x: jax.Array, weights_FxD: jax.Array, bfloat16: bool = False) -> jax.Array:
    """The same for `x @ weights.T`, with no copy of the weights."""
    return _apply(x, weights_FxD, bfloat16, transposed=True)


def summed_outer_products(
    a_NxD: jax.Array, b_NxF: jax.Array, bfloat16: bool, result: jnp.dtype
) -> jax.Array:
    """`a.T @ b`. A CPU's fast kernels need a transpose written out, so take the narrower one's."""
    a_NxD, b_NxF = (array.astype(activation_type(bfloat16)) for array in (a_NxD, b_NxF))
    if a_NxD.shape[-1] <= b_NxF.shape[-1]:
        return _product(_transposed(a_NxD), b_NxF, False, bfloat16, result)
    return _transposed(_product(_transposed(b_NxF), a_NxD, False, bfloat16, result))


def _apply(x: jax.Array, weights: jax.Array, bfloat16: bool, transposed: bool) -> jax.Array:
    rows = x.reshape(-1, x.shape[-1]) if weights.ndim == 2 else x
    bfloat16 = bfloat16 or x.dtype == jnp.bfloat16
    return _product(rows, weights, transposed, bfloat16, x.dtype).reshape(*x.shape[:-1], -1)


# Autodiff would leave two of every three products in float32, and transpose the wider operand.
@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _product(
    a: jax.Array, b: jax.Array, transposed: bool, bfloat16: bool, result: jnp.dtype
) -> jax.Array:
    einsum = functools.partial(jnp.einsum, f"...nd,...{'fd' if transposed else 'df'}->...nf")
    if not bfloat16:
        return einsum(a, b if b.dtype == a.dtype else _widened_for(a, b)).astype(result)

    def on_a_cpu(a: jax.Array, b: jax.Array) -> jax.Array:
        """Its fast kernel gives only float32."""
        a, b = _through_a_barrier(a), _through_a_barrier(b)
        return _through_a_barrier(einsum(a, b, preferred_element_type=float)).astype(result)

    def on_a_gpu(a: jax.Array, b: jax.Array) -> jax.Array:
        """XLA would join products that share an operand, and copy the other operands to do so."""
        return elsewhere(*jax.lax.optimization_barrier((a, b)))

    elsewhere = functools.partial(einsum, preferred_element_type=result)
    operands = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jax.lax.platform_dependent(*operands, cpu=on_a_cpu, cuda=on_a_gpu, default=elsewhere)


def _forward(a: jax.Array, b: jax.Array, *options: Any) -> Any:
    return _product(a, b, *options), (a, b)


def _backward(
    transposed: bool, bfloat16: bool, result: jnp.dtype, operands: Any, gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    a, b = operands
    factors = (gradient, a) if transposed else (a, gradient)
    by_a = _product(gradient, b, not transposed, bfloat16, a.dtype)
    return by_a, summed_outer_products(*factors, bfloat16, b.dtype)


_product.defvjp(_forward, _backward)


def _widened_for(x: jax.Array, weights: jax.Array) -> jax.Array:
    """A float32 copy that waits for `x`, or XLA would make and hold every layer's at the start."""
    return weights.astype(jnp.float32) + 0 * x.ravel()[0]


def _transposed(x: jax.Array) -> jax.Array:
    return cpu_materialize(cpu_materialize(x).mT)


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
