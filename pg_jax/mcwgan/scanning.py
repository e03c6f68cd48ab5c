"""Loops over time, whose weights get their gradient after the loop.

Shapes: T time, B batch, D inputs, F outputs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.nn.precision import aligned, matmul, matmul_transposed, summed_outer_products
from pg_jax.parallel import in_step

Matmul = Callable[..., jax.Array]  # Called as `precision.matmul` is.


def scan(step: Callable, start: Any, inputs: Any, remat: bool) -> Any:
    """Returns the last carry and all outputs. With `remat`, a gradient keeps only the carries."""
    step = jax.checkpoint(step, prevent_cse=False) if remat else step
    return jax.lax.scan(step, start, inputs)


def scan_with_matrices(
    step: Callable, matrices: Sequence[jax.Array], start: Any, inputs: Any, dtype: Any, remat: bool
) -> Any:
    """Scans `step(times, carry, input)`, and returns its outputs.

    A step must call `times(x, matrix)` once for each of `matrices`, for a product in `dtype`.
    Autodiff would add to each matrix's whole gradient at every step, and sum it over the devices
    there too. Here that gradient is one product, of all steps' operands.
    """
    shape_TxB = len(jax.tree.leaves(inputs)[0]), len(jax.tree.leaves(start)[0])
    padded = [aligned(matrix, 0, 1) for matrix in matrices]
    constants = jax.lax.stop_gradient([matrix.astype(dtype) for matrix in padded])
    tapes = [_blank_tape(matrix, shape_TxB, dtype) for matrix in padded]

    def taped_step(carry: Any, own: Any) -> Any:
        (step_input, gradient_slots), operands = own, {}
        unused = {id(matrix): i for i, matrix in enumerate(matrices)}

        def times(x: jax.Array, matrix: jax.Array, bfloat16: bool = False) -> jax.Array:
            i = unused.pop(id(matrix))
            operands[i] = aligned(x.reshape(len(x), -1).astype(dtype), 1)
            y_BxF = _product(operands[i], constants[i], gradient_slots[i])
            return y_BxF[:, : matrix.shape[1]].reshape(*x.shape[:-1], -1)

        carry, output = in_step.constrain_rows(step(times, carry, step_input))
        return carry, (output, jax.lax.stop_gradient([operands[i] for i in range(len(matrices))]))

    gradient_slots = [tape.result_gradient for tape in tapes]
    _, (outputs, operands) = scan(taped_step, start, (inputs, gradient_slots), remat)
    return _record(outputs, operands, [tape.operand for tape in tapes])


class _Tape(NamedTuple):
    """Nothing reads its values. Its cotangent brings a matrix the two factors of its gradient."""

    operand: jax.Array
    result_gradient: jax.Array


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _blank_tape(matrix_DxF: jax.Array, shape_TxB: tuple[int, int], dtype: Any) -> _Tape:
    blank = 0 * matrix_DxF[0, 0]  # So that under `jax.vmap` each matrix has a tape of its own.
    return _Tape(*(jnp.full((*shape_TxB, width), blank, dtype) for width in matrix_DxF.shape))


def _read_tape(shape_TxB: tuple[int, int], dtype: Any, _: None, tape: _Tape) -> tuple[jax.Array]:
    operands, gradients = in_step.constrain_rows(tape, axis=1)
    return (
        summed_outer_products(operands, gradients, dtype == jnp.bfloat16, jnp.dtype("float32")),
    )


_blank_tape.defvjp(lambda *arguments: (_blank_tape(*arguments), None), _read_tape)


@jax.custom_vjp
def _product(x_BxD: jax.Array, matrix_DxF: jax.Array, slot_BxF: jax.Array) -> jax.Array:
    """Returns `x @ matrix`. On the way back, it puts its result's gradient in `slot`."""
    return matmul(x_BxD, matrix_DxF)


_product.defvjp(
    lambda x, matrix, slot: (matmul(x, matrix), matrix),
    lambda matrix, gradient: (matmul_transposed(gradient, matrix), None, gradient),
)


@jax.custom_vjp
def _record(outputs: Any, operands: list[jax.Array], slots: list[jax.Array]) -> Any:
    """Returns `outputs`. On the way back, it puts `operands` in `slots`."""
    return outputs


_record.defvjp(
    lambda outputs, operands, slots: (outputs, operands),
    lambda operands, gradient: (gradient, None, operands),
)
