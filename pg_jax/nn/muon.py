"""Muon (Jordan et al. 2024), with all matrices of one shape orthogonalised in one batch."""

import itertools
from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import optax

from pg_jax.nn.precision import activation_type, matmul, matmul_transposed
from pg_jax.parallel import in_step

_MOMENTUM = 0.95
_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_ADAMW_RMS = 0.2  # Updates are scaled to AdamW's size, so that one learning rate serves both.


def muon(
    learning_rate: optax.Schedule, weight_decay: float, bfloat16: bool
) -> optax.GradientTransformation:
    """For matrices, or stacks of them. It keeps the state of `optax.contrib.muon`."""
    update = optax.chain(
        optax.GradientTransformation(optax.contrib.scale_by_muon().init, _with_momentum),
        optax.stateless(lambda tree, _: _orthogonalised(tree, bfloat16)),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(learning_rate),
    )
    # That one has an Adam for other arrays, and stored runs have its count of steps.
    parts = {"muon": update, "adam": optax.adamw(learning_rate)}
    return optax.partition(parts, lambda tree: jax.tree.map(lambda _: "muon", tree))


def _with_momentum(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
    """Nesterov's, with Adam's correction for the first steps."""
    mu, count = optax.tree.update_moment(gradients, state.mu, _MOMENTUM, 1), state.count + 1
    ahead = optax.tree.update_moment(
        optax.tree.bias_correction(gradients, _MOMENTUM, count),
        optax.tree.bias_correction(mu, _MOMENTUM, count + 1),
        _MOMENTUM,
        1,
    )
    return ahead, state._replace(count=count, mu=mu)


def _orthogonalised(tree: Any, bfloat16: bool) -> Any:
    arrays, structure = jax.tree.flatten(tree)
    by_shape = defaultdict(list)
    for index, array in enumerate(arrays):
        by_shape[tuple(sorted(array.shape[-2:]))].append(index)
    for shape, indices in by_shape.items():
        wide = [_turned_to(shape, arrays[i]).reshape(-1, *shape) for i in indices]
        batch = jnp.concatenate(wide).astype(activation_type(bfloat16))
        batch = in_step.shared_out(_newton_schulz, batch)
        ends = itertools.accumulate(map(len, wide[:-1]))
        for i, result in zip(indices, jnp.split(batch, list(ends)), strict=True):
            result = _turned_to(arrays[i].shape[-2:], result).reshape(arrays[i].shape)
            arrays[i] = _ADAMW_RMS * max(shape) ** 0.5 * result.astype(float)
    return jax.tree.unflatten(structure, arrays)


def _turned_to(shape: tuple[int, ...], matrices: jax.Array) -> jax.Array:
    return matrices if matrices.shape[-2:] == shape else matrices.mT


def _newton_schulz(x: jax.Array) -> jax.Array:
    """Takes the singular values of each wide matrix to about 1."""
    a, b, c = _COEFFICIENTS

    def iterate(_: jax.Array, x: jax.Array) -> jax.Array:
        gram = matmul_transposed(x, x)
        return a * x + matmul(b * gram + c * matmul(gram, gram), x)

    norms = jnp.linalg.norm(x.astype(float), axis=(1, 2), keepdims=True)
    return jax.lax.fori_loop(0, _ITERATIONS, iterate, (x / (norms + 1e-8)).astype(x.dtype))
