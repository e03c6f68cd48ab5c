"""The one optimiser update that all methods share, with schedules and gradient accumulation."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pg_jax.config import Config, Rule, choice, integer, number
from pg_jax.method import Batch, Metrics, Params, State, average
from pg_jax.nn.muon import muon
from pg_jax.parallel import in_step, sharding

# (params, batch, key) -> the summed loss, and metrics, of which "loss" counts what it is a mean of
Loss = Callable[[Params, Batch, jax.Array], tuple[jax.Array, Metrics]]


def rules(section: str) -> dict[str, Rule]:
    """Returns the rules for one optimiser's section of the config."""
    return {
        f"{section}.name": choice("adamw", "muon"),
        f"{section}.learning_rate": number(0, above=True),
        f"{section}.warmup_steps": integer(0),
        f"{section}.decay": choice("linear", "cosine", "constant"),
        f"{section}.b1": number(0, 1, below=True),
        f"{section}.b2": number(0, 1, below=True),
        f"{section}.weight_decay": number(0),
        f"{section}.clip_norm": number(0),
    }


class Optimizer:
    """Moves the weights of a `State`, by one section of the config.

    Where a method has several networks, this moves only `state.params[network]`, and keeps its
    moments in `state.optimizer[name]`. `bfloat16` is for Muon's products.
    """

    def __init__(
        self,
        settings: Config,
        stage_steps: Sequence[int],
        name: str = "",
        network: str = "",
        bfloat16: bool = False,
    ):
        self.name, self.network = name, network
        # A stage that is skipped still has an optimiser in the checkpoint.
        self.schedule = schedule(settings, [max(steps, 1) for steps in stage_steps])
        self.transformation = transformation(settings, self.schedule, bfloat16)

    def init(self, params: Params) -> Any:
        return self.transformation.init(_get(params, self.network))

    def update(self, state: State, gradient: Params) -> tuple[State, Metrics]:
        """Applies the network's gradient, and leaves `state.step` as it is."""
        params, moments = _get(state.params, self.network), _get(state.optimizer, self.name)
        updates, moments = self.transformation.update(gradient, moments, params)
        params = _put(state.params, self.network, optax.apply_updates(params, updates))
        state = State(state.step, params, _put(state.optimizer, self.name, moments))
        return state, {"gradient_norm": average(optax.tree.norm(gradient))}

    def train_step(
        self, loss: Loss, state: State, batch: Batch, key: jax.Array, parts: int
    ) -> tuple[State, Metrics]:
        """Takes a whole step of a stage in which this is the only optimiser."""
        gradient, metrics = mean_gradient(loss, _get(state.params, self.network), batch, key, parts)
        state, update_metrics = self.update(state, gradient)
        metrics |= update_metrics | {"learning_rate": average(self.schedule(state.step))}
        return state._replace(step=state.step + 1), metrics


def schedule(settings: Config, stage_steps: Sequence[int]) -> optax.Schedule:
    """Warms up linearly over at most half of each stage, and then decays toward zero."""
    peak, phases, lengths = settings.learning_rate, [], []
    for steps in stage_steps:
        warmup = min(settings.warmup_steps, steps // 2)
        decay = {
            "linear": optax.linear_schedule(peak, 0.0, steps - warmup),
            "cosine": optax.cosine_decay_schedule(peak, steps - warmup),
            "constant": optax.constant_schedule(peak),
        }[settings.decay]
        phases += [optax.linear_schedule(peak / (warmup + 1), peak, max(warmup, 1)), decay]
        lengths += [warmup, steps - warmup]
    return optax.join_schedules(phases, np.cumsum(lengths)[:-1].tolist())


def transformation(
    settings: Config, learning_rate: optax.Schedule, bfloat16: bool = False
) -> optax.GradientTransformation:
    """Clips, then applies AdamW or Muon. Muon leaves all but matrices named `*kernel` to AdamW."""
    update = optax.adamw(
        learning_rate,
        settings.b1,
        settings.b2,
        weight_decay=settings.weight_decay,
        mask=lambda params: jax.tree.map_with_path(lambda *leaf: _own_axes(*leaf) > 1, params),
    )
    if settings.name == "muon":
        parts = {"muon": muon(learning_rate, settings.weight_decay, bfloat16), "adamw": update}
        update = optax.partition(parts, _muon_or_adamw)
    return optax.chain(optax.clip_by_global_norm(settings.clip_norm or np.inf), update)


def mean_gradient(
    loss: Loss, params: Params, batch: Batch, key: jax.Array, parts: int
) -> tuple[Params, Metrics]:
    """Returns the gradient of the loss for each token, or whatever else its metric counts."""
    gradient, metrics = sum_gradients(loss, params, batch, key, parts)
    return jax.tree.map(lambda g: g / metrics["loss"].count, gradient), metrics


def sum_gradients(
    loss: Loss, params: Params, batch: Batch, key: jax.Array, parts: int
) -> tuple[Params, Metrics]:
    """Sums the gradient and the metrics over a batch's parts, which are computed one at a time."""
    gradient = jax.grad(lambda params, *rest: loss(in_step.gather(params), *rest), has_aux=True)
    if parts == 1:
        return gradient(params, batch, key)
    split = split_rows(batch, parts)
    shapes = jax.eval_shape(gradient, params, jax.tree.map(lambda x: x[0], split), key)

    def add_part(total: Any, part: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, gradient(params, *part)), None

    zeros = jax.tree.map(jnp.zeros_like, shapes)
    total, _ = jax.lax.scan(add_part, zeros, (split, jax.random.split(key, parts)))
    return total


def split_rows(batch: Any, parts: int) -> Any:
    """Part i takes every parts-th row, so that each part is spread over all devices."""
    split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), batch)
    return in_step.constrain_rows(split, axis=1)


def _get(tree: Any, name: str) -> Any:
    return tree[name] if name else tree


def _put(tree: Any, name: str, value: Any) -> Any:
    return tree | {name: value} if name else value


def _own_axes(path: Any, array: jax.Array) -> int:
    return array.ndim - sharding.is_stacked(path)


def _muon_or_adamw(params: Params) -> Any:
    def choose(path: Any, array: jax.Array) -> str:
        is_matrix = path[-1].key.endswith("kernel") and _own_axes(path, array) == 2
        return "muon" if is_matrix else "adamw"

    return jax.tree.map_with_path(choose, params)
