"""The GRU (Cho et al. 2014). Its state is a running sum, and so it is float32 in any precision.

Shapes: B batch, T time, D inputs, H hidden.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.mcwgan.scanning import Matmul, scan_with_matrices
from pg_jax.nn.linear import FAN_IN_INIT
from pg_jax.nn.precision import matmul


class Gru(nn.Module):
    """Holds plain arrays, not submodules, so that they can be used inside `jax.lax.scan`."""

    input_width: int
    hidden: int

    def setup(self) -> None:
        gates = 3 * self.hidden
        self.input = self.param("input_kernel", FAN_IN_INIT, (self.input_width, gates))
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
    gates_TxBx3H: jax.Array,
    real_TxB: jax.Array,
    remat: bool,
) -> jax.Array:
    """Returns every step's state, in the gates' type. Padding is skipped, and gives zeros."""
    dtype = gates_TxBx3H.dtype
    cell = jax.checkpoint(gru_cell, prevent_cse=False)  # Cheaper than storing each gate's value.

    def step(times: Matmul, hidden_BxH: jax.Array, inputs: Any) -> tuple[jax.Array, jax.Array]:
        real_Bx1, gates_Bx3H = inputs
        new_BxH = cell(hidden_BxH, gates_Bx3H, times(hidden_BxH, recurrent_Hx3H))
        # A cell that only fed the carry would run in place, which a CPU does not vectorise.
        output_BxH = jnp.where(real_Bx1, new_BxH, 0).astype(dtype)
        return jnp.where(real_Bx1, new_BxH, hidden_BxH), output_BxH

    inputs = real_TxB[..., None], gates_TxBx3H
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
        gates_BxTx3H = matmul(x_BxTxD, gru.input, bfloat16) + gru.bias
        return gates_BxTx3H.astype(x_BxTxD.dtype).swapaxes(0, 1)

    run_both = jax.vmap(partial(run_gru, remat=remat), in_axes=(0, 0, 1, 1), out_axes=1)
    states_Tx2xBxH = run_both(
        jnp.stack([forward.recurrent, backward.recurrent]),
        jnp.zeros((2, len(x_BxTxD), forward.hidden)),
        jnp.stack([gates(forward), gates(backward)[::-1]], axis=1),
        jnp.stack([real_BxT.T, real_BxT.T[::-1]], axis=1),
    )
    directions = states_Tx2xBxH[:, 0], states_Tx2xBxH[::-1, 1]
    return jnp.concatenate([states.swapaxes(0, 1) for states in directions], axis=-1)
