"""Compiles a stage's functions for a mesh, for the loop and for `pg-jax plan`."""

from typing import Any

import jax
from jax.sharding import Mesh

from pg_jax.method import Batch, Metrics, Params, Stage, State
from pg_jax.parallel import sharding


def train_step(stage: Stage, mesh: Mesh, shardings: State) -> Any:
    """Also tells every host whether any wants to stop, at no cost in waiting."""

    def step(
        state: State, batch: Batch, key: jax.Array, stop_D: jax.Array
    ) -> tuple[State, tuple[Metrics, jax.Array]]:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            state, metrics = stage.step(state, batch, jax.random.fold_in(key, state.step))
        return state, (metrics, stop_D.any())

    rows, whole = sharding.by_row(mesh), sharding.replicated(mesh)
    return jax.jit(
        step,
        in_shardings=(shardings, rows, whole, rows),
        out_shardings=(shardings, whole),
        donate_argnums=0,
    )


def evaluation_step(stage: Stage, mesh: Mesh, shardings: State) -> Any:
    def evaluate(params: Params, batch: Batch) -> Metrics:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return stage.evaluate(sharding.gather(params), batch)

    return jax.jit(
        evaluate,
        in_shardings=(shardings.params, sharding.by_row(mesh)),
        out_shardings=sharding.replicated(mesh),
    )
