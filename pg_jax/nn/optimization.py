"""The one optimiser update that all methods share, with schedules and gradient accumulation."""

import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from clu.metrics import LastValue

from pg_jax.config import Config, split_list
from pg_jax.config.keys import Key, Unused, choice, integer, number, text
from pg_jax.errors import UserError, first_line, nearest
from pg_jax.method import Batch, Metrics, Params, State, average
from pg_jax.nn.muon import muon
from pg_jax.nn.stacking import stack, unstack
from pg_jax.parallel import in_step, sharding

# (params, batch, key) -> the summed loss, and metrics, of which "loss" counts what it is a mean of
Loss = Callable[[Params, Batch, jax.Array], tuple[jax.Array, Metrics]]


_OPTAX = {
    name: make
    for name, make in (vars(optax.contrib) | vars(optax)).items()
    if inspect.isfunction(make) and "learning_rate" in inspect.signature(make).parameters
}


def _optimiser(name: Any) -> str | None:
    return (
        None if name in _OPTAX else f"one of Optax's (did you mean {nearest(str(name), _OPTAX)}?)"
    )


_KEYS = {
    "name": Key(
        "adamw",
        _optimiser,
        "`adamw`; `muon`, which leaves embeddings and norms to AdamW; or any other optimiser of "
        "`optax` or `optax.contrib`, such as `lion`.",
    ),
    "learning_rate": Key(
        1e-3,
        number(0, above=True),
        "The peak. Muon's updates are scaled to suit AdamW's rate.",
        may_change=True,
    ),
    "warmup_steps": Key(
        0,
        integer(0),
        "Linear, at the start of each stage, for at most half of it.",
        may_change=True,
    ),
    "decay": Key(
        "constant",
        choice("linear", "cosine", "constant"),
        "`linear` or `cosine`, to zero at each stage's end; or `constant`.",
    ),
    "b1": Key(0.9, number(0, 1, below=True), "For an optimiser that has it."),
    "b2": Key(0.999, number(0, 1, below=True), "For an optimiser that has it."),
    "weight_decay": Key(0.0, number(0), "On matrices only, where Optax can mask it."),
    "clip_norm": Key(0.0, number(0), "Of the whole gradient. 0 is off.", may_change=True),
    "options": Key("", text, "Other arguments for Optax, as in `eps=1e-6,nesterov=true`."),
}


def keys(section: str = "optimizer", unused: Unused | bool = False) -> dict[str, Key]:
    """The keys of one optimiser's section. While it is `unused`, all of them may change."""
    return {
        f"{section}.{name}": key.but(may_change=key.may_change or unused)
        for name, key in _KEYS.items()
    }


class Optimizer:
    """Moves the weights of a `State`, by one section of the config.

    Where a method has several networks, this moves only `state.params[network]`, and keeps its
    moments in `state.optimizer[name]`. Its metrics then end in `/network`. `bfloat16` is for
    Muon's products.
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
        params = optax.apply_updates(params, updates)
        # Each is a sum over what the update reads or makes anyway, which XLA can fuse into it.
        trees = {"gradient_norm": gradient, "update_norm": updates, "weight_norm": params}
        norms = {self._tag(name): average(optax.tree.norm(tree)) for name, tree in trees.items()}
        params = _put(state.params, self.network, params)
        return State(state.step, params, _put(state.optimizer, self.name, moments)), norms

    def learning_rate(self, count: jax.Array) -> Metrics:
        """The rate of the update that follows `count` others. It is logged with no averaging."""
        return {self._tag("learning_rate"): LastValue(value=jnp.float32(self.schedule(count)))}

    def train_step(
        self, loss: Loss, state: State, batch: Batch, key: jax.Array, parts: int
    ) -> tuple[State, Metrics]:
        """Takes a whole step of a stage in which this is the only optimiser."""
        gradient, metrics = mean_gradient(loss, _get(state.params, self.network), batch, key, parts)
        state, update_metrics = self.update(state, gradient)
        metrics |= update_metrics | self.learning_rate(state.step)
        return state._replace(step=state.step + 1), metrics

    def _tag(self, metric: str) -> str:
        return f"{metric}/{self.network}" if self.name else metric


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
    """Clips, then applies the optimiser. Muon leaves all but matrices named `*kernel` to AdamW."""
    if settings.name == "muon":
        parts = {
            "muon": muon(learning_rate, settings.weight_decay, bfloat16),
            "adamw": _from_optax("adamw", settings, learning_rate),
        }
        update = optax.partition(parts, _muon_or_adamw)
    else:
        update = _from_optax(settings.name, settings, learning_rate)
    if settings.name not in ("adamw", "muon"):
        update = _with_layers_apart(update)
    return optax.chain(optax.clip_by_global_norm(settings.clip_norm or np.inf), update)


def _from_optax(name: str, settings: Config, learning_rate: optax.Schedule) -> Any:
    accepted = inspect.signature(_OPTAX[name]).parameters
    if settings.weight_decay and "weight_decay" not in accepted:
        raise UserError(f"optax.{name} has no weight_decay. Set the optimiser's weight_decay to 0.")

    def matrices(params: Params) -> Any:
        return jax.tree.map_with_path(lambda *leaf: _own_axes(*leaf) > 1, params)

    arguments = {key: settings[key] for key in ("b1", "b2", "weight_decay")} | {"mask": matrices}
    arguments = {key: value for key, value in arguments.items() if key in accepted}
    try:
        options = (option.split("=") for option in split_list(settings.options))
        arguments |= {key: json.loads(value) for key, value in options}
        made, trial = _OPTAX[name](learning_rate=learning_rate, **arguments), jnp.ones((2, 2))
        jax.eval_shape(lambda: made.update(trial, made.init(trial), trial))
    except (TypeError, ValueError) as error:
        raise UserError(
            f"optax.{name} cannot be used with options={settings.options!r}: {first_line(error)}"
        ) from error
    return made


def _with_layers_apart(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """An optimiser may read a whole array, as LAMB does, so a stack must not count as one."""

    def update(gradient: Params, state: Any, params: Params = None) -> tuple[Params, Any]:
        if not any(sharding.is_stacked(path) for path, _ in jax.tree.leaves_with_path(gradient)):
            return inner.update(gradient, state, params)
        return stack(inner.update(*unstack((gradient, state, params))))

    return optax.GradientTransformation(inner.init, update)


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
