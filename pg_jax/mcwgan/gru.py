"""The GRU (Cho et al. 2014). Its state is a running sum, and so it is float32 in any precision.

Shapes: B batch, T time, D inputs, H hidden.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.mcwgan.scanning import Matmul, scan_with_matrices
from pg_jax.nn.precision import matmul


class Gru(nn.Module):
    """Holds plain arrays, not submodules, so that they can be used inside `jax.lax.scan`."""

    input_width: int
    hidden: int

    def setup(self) -> None:
        gates, init = 3 * self.hidden, nn.initializers.lecun_normal()
        self.input = self.param("input_kernel", init, (self.input_width, gates))
        self.recurrent = self.param("kernel", nn.initializers.orthogonal(), (self.hidden, gates))
        self.bias = self.param("bias", nn.initializers.zeros, (gates,))


def gru_cell(hidden: jax.Array, input_gates: jax.Array, hidden_gates: jax.Array) -> jax.Array:
    """Takes one step, from the projections of the input and of `hidden`."""
    input_r, input_u, input_n = jnp.split(input_gates.astype(jnp.float32), 3, axis=-1)
    hidden_r, hidden_u, hidden_n = jnp.split(hidden_gates.astype(jnp.float32), 3, axis=-1)
    reset, update = nn.sigmoid(input_r + hidden_r), nn.sigmoid(input_u + hidden_u)
    return update * hidden + (1 - update) * jnp.tanh(input_n + reset * hidden_n)


def run_gru(
    recurrent_Hx3H: jax.Array,
    start_BxH: jax.Array,
    gates_BxTx3H: jax.Array,
    real_BxT: jax.Array,
    remat: bool,
) -> jax.Array:
    """Returns every step's state, in the gates' type. Padding leaves the state as it is."""
    dtype = gates_BxTx3H.dtype

    @partial(jax.checkpoint, prevent_cse=False)  # Cheaper than storing each gate's value.
    def update(hidden_BxH: jax.Array, real_B: jax.Array, *gates_Bx3H: jax.Array) -> jax.Array:
        return jnp.where(real_B[:, None], gru_cell(hidden_BxH, *gates_Bx3H), hidden_BxH)

    def step(times: Matmul, hidden_BxH: jax.Array, inputs: Any) -> tuple[jax.Array, jax.Array]:
        hidden_BxH = update(hidden_BxH, *inputs, times(hidden_BxH, recurrent_Hx3H))
        return hidden_BxH, hidden_BxH.astype(dtype)

    inputs = real_BxT.T, gates_BxTx3H.swapaxes(0, 1)
    return scan_with_matrices(step, [recurrent_Hx3H], start_BxH, inputs, dtype, remat)


def bidirectional(
    forward: Gru,
    backward: Gru,
    x_BxTxD: jax.Array,
    real_BxT: jax.Array,
    bfloat16: bool,
    remat: bool,
) -> jax.Array:
    """Returns both directions' states side by side, from zero. One scan runs the two."""

    def gates(gru: Gru) -> jax.Array:
        return (matmul(x_BxTxD, gru.input, bfloat16) + gru.bias).astype(x_BxTxD.dtype)

    ahead_BxTxH, back_BxTxH = jax.vmap(partial(run_gru, remat=remat))(
        jnp.stack([forward.recurrent, backward.recurrent]),
        jnp.zeros((2, len(x_BxTxD), forward.hidden)),
        jnp.stack([gates(forward), gates(backward)[:, ::-1]]),
        jnp.stack([real_BxT, real_BxT[:, ::-1]]),
    )
    return jnp.concatenate([ahead_BxTxH, back_BxTxH[:, ::-1]], axis=-1)
