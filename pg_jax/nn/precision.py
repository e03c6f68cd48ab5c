"""Matrix products, in bfloat16 if asked, with float32 weights, sums and results."""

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


def matmul(x: jax.Array, weights_DxF: jax.Array, bfloat16: bool = False) -> jax.Array:
    """Weights that are kept in bfloat16 are frozen, and get no gradient."""
    product = _frozen_matmul if weights_DxF.dtype == jnp.bfloat16 else _matmul
    return product(x.reshape(-1, x.shape[-1]), weights_DxF, bfloat16).reshape(*x.shape[:-1], -1)


def _rounded(x: jax.Array, bfloat16: bool) -> jax.Array:
    return x.astype(jnp.bfloat16) if bfloat16 else x


# Autodiff would leave two of every three products in float32, and transpose the wider operand.
@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _matmul(a: jax.Array, b: jax.Array, bfloat16: bool) -> jax.Array:
    if not bfloat16:
        return jnp.matmul(a, b)
    a, b = cpu_fix_layout(_rounded(a, True)), cpu_fix_layout(_rounded(b, True))
    return cpu_fix_layout(jnp.matmul(a, b, preferred_element_type=jnp.float32))


def _forward(a: jax.Array, b: jax.Array, bfloat16: bool) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _matmul(a, b, bfloat16), (_rounded(a, bfloat16), _rounded(b, bfloat16))


def _backward(
    bfloat16: bool, operands: tuple[jax.Array, ...], grad_NxF: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x_NxD, weights_DxF = operands
    if x_NxD.shape[1] <= grad_NxF.shape[1]:
        weights_grad = _matmul(_transposed(x_NxD), grad_NxF, bfloat16)
    else:
        weights_grad = _transposed(_matmul(_transposed(grad_NxF), x_NxD, bfloat16))
    return _matmul(grad_NxF, weights_DxF.T, bfloat16), weights_grad


_matmul.defvjp(_forward, _backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _frozen_matmul(x_NxD: jax.Array, weights_DxF: jax.Array, bfloat16: bool) -> jax.Array:
    if not bfloat16:
        weights_DxF = _widened_for(x_NxD, weights_DxF.T).T
    return _matmul(x_NxD, weights_DxF, bfloat16)


def _frozen_forward(x_NxD: jax.Array, weights_DxF: jax.Array, bfloat16: bool) -> Any:
    return _frozen_matmul(x_NxD, weights_DxF, bfloat16), weights_DxF.T


def _frozen_backward(bfloat16: bool, weights_FxD: jax.Array, grad_NxF: jax.Array) -> Any:
    if not bfloat16:
        weights_FxD = _widened_for(grad_NxF, weights_FxD)
    return _matmul(grad_NxF, weights_FxD, bfloat16), None


_frozen_matmul.defvjp(_frozen_forward, _frozen_backward)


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

    def through_a_barrier(x: jax.Array) -> jax.Array:
        return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)

    return jax.lax.platform_dependent(x, cpu=through_a_barrier, default=lambda x: x)


def cpu_materialize(x: jax.Array) -> jax.Array:
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)
