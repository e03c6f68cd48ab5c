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
    """
    x_NxD, bfloat16 = x.reshape(-1, x.shape[-1]), bfloat16 or x.dtype == jnp.bfloat16
    return _matmul(x_NxD, weights_DxF, bfloat16, x.dtype).reshape(*x.shape[:-1], -1)


# Autodiff would leave two of every three products in float32, and transpose the wider operand.
@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _matmul(a: jax.Array, b: jax.Array, bfloat16: bool, result: jnp.dtype) -> jax.Array:
    if not bfloat16:
        return jnp.matmul(a, b if b.dtype == a.dtype else _widened_for(a, b))

    def on_a_cpu(a: jax.Array, b: jax.Array) -> jax.Array:
        """Its fast kernel gives only float32."""
        a, b = _through_a_barrier(a), _through_a_barrier(b)
        return _through_a_barrier(jnp.matmul(a, b, preferred_element_type=float)).astype(result)

    elsewhere = functools.partial(jnp.matmul, preferred_element_type=result)
    operands = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jax.lax.platform_dependent(*operands, cpu=on_a_cpu, default=elsewhere)


def _forward(a: jax.Array, b: jax.Array, bfloat16: bool, result: jnp.dtype) -> Any:
    return _matmul(a, b, bfloat16, result), (a, b)


def _backward(bfloat16: bool, result: jnp.dtype, operands: Any, grad_NxF: jax.Array) -> Any:
    x_NxD, weights_DxF = operands
    x_grad = _matmul(grad_NxF, weights_DxF.T, bfloat16, x_NxD.dtype)
    x_NxD, grad_NxF = (array.astype(activation_type(bfloat16)) for array in (x_NxD, grad_NxF))
    if x_NxD.shape[1] <= grad_NxF.shape[1]:
        weights_grad = _matmul(_transposed(x_NxD), grad_NxF, bfloat16, weights_DxF.dtype)
    else:
        weights_grad = _matmul(_transposed(grad_NxF), x_NxD, bfloat16, weights_DxF.dtype)
        weights_grad = _transposed(weights_grad)
    return x_grad, weights_grad.astype(weights_DxF.dtype)


_matmul.defvjp(_forward, _backward)


def aligned(x: jax.Array, *axes: int) -> jax.Array:
    """Pads `axes` with zeros to multiples of 8, which a GPU's fast products need."""
    return jnp.pad(x, [(0, -size % 8 if axis in axes else 0) for axis, size in enumerate(x.shape)])


def _widened_for(x: jax.Array, weights: jax.Array) -> jax.Array:
    """A float32 copy that waits for `x`, or XLA would make and hold every layer's at the start."""
    return weights.astype(jnp.float32) + 0 * x[0, 0]


def _transposed(x: jax.Array) -> jax.Array:
    """On a CPU, XLA's fast kernels need a transpose written out, not folded into its neighbours."""
    return cpu_materialize(cpu_materialize(x).T)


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
