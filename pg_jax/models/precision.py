"""Matrix products in bfloat16, with float32 weights, sums and results."""

from pathlib import Path

import jax
import jax.numpy as jnp


def use_bfloat16(precision: str) -> bool:
    """Resolves `config.train.precision`: "auto" means bfloat16 where the hardware multiplies it."""
    if precision != "auto":
        return precision == "bfloat16"
    device = jax.devices()[0]
    if device.platform == "cpu":
        cpuinfo = Path("/proc/cpuinfo")
        return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
    return float(getattr(device, "compute_capability", 8)) >= 8  # GPUs since Ampere, and TPUs.


def matmul(x: jax.Array, weights_DxF: jax.Array, bfloat16: bool) -> jax.Array:
    if not bfloat16:
        return x @ weights_DxF
    product = _bfloat16_matmul(x.reshape(-1, x.shape[-1]), weights_DxF)
    return product.reshape(*x.shape[:-1], -1)


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


# Autodiff would leave the gradient in float32, and so two of every three products.
@jax.custom_vjp
def _bfloat16_matmul(x_NxD: jax.Array, weights_DxF: jax.Array) -> jax.Array:
    return _product(x_NxD, weights_DxF)


def _forward(x_NxD: jax.Array, weights_DxF: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    operands = x_NxD.astype(jnp.bfloat16), weights_DxF.astype(jnp.bfloat16)
    return _product(*operands), operands


def _backward(operands: tuple[jax.Array, ...], grad_NxF: jax.Array) -> tuple[jax.Array, jax.Array]:
    x_NxD, weights_DxF = operands
    # On a CPU, XLA's fast kernel needs the transpose written out, not folded into the product.
    x_DxN = jax.lax.platform_dependent(
        x_NxD.T, cpu=jax.lax.optimization_barrier, default=lambda x: x
    )
    return _product(grad_NxF, weights_DxF.T), _product(x_DxN, grad_NxF)


_bfloat16_matmul.defvjp(_forward, _backward)
