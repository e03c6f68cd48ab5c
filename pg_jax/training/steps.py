"""Compiles a stage's functions for a mesh, for the loop and for `pg-jax plan`."""

from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from pg_jax.method import Batch, Method, Metrics, Params, Stage, State
from pg_jax.nn import stacking
from pg_jax.parallel import in_step, sharding


@flax.struct.dataclass
class Report:
    """A step's metrics, and whether any host wants to stop. One array is far quicker to read."""

    values: jax.Array
    structure: Any = flax.struct.field(pytree_node=False)

    @classmethod
    def of(cls, metrics: Metrics, stop: jax.Array) -> "Report":
        values, structure = jax.tree.flatten((metrics, stop))
        return cls(jnp.array(values, float), structure)

    def read(self) -> tuple[Metrics, bool]:
        metrics, stop = self.structure.unflatten(np.asarray(self.values, np.float64))
        return metrics, bool(stop)


def state_shapes(method: Method) -> State:
    """The state as the steps take it."""
    shapes = method.state_shapes
    return jax.eval_shape(stacking.stack, shapes) if method.scans_layers else shapes


def train_step(stage: Stage, mesh: Mesh, shardings: State) -> Any:
    """Also tells every host whether any wants to stop, at no cost in waiting."""

    def step(state: State, batch: Batch, key: jax.Array, stop_D: jax.Array) -> tuple[State, Report]:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            state, metrics = stage.step(state, batch, jax.random.fold_in(key, state.step))
        return state, Report.of(metrics, stop_D.any())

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
            return stage.evaluate(in_step.gather(params), batch)

    return jax.jit(
        evaluate,
        in_shardings=(shardings.params, sharding.by_row(mesh)),
        out_shardings=sharding.replicated(mesh),
    )
