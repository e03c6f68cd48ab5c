"""The state that a run begins with: its own checkpoint, or else its first weights."""

import functools
import logging
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from etils import epath
from flax.traverse_util import unflatten_dict

from pg_jax import methods
from pg_jax.config import Config
from pg_jax.errors import UserError
from pg_jax.method import FROZEN, Method, State
from pg_jax.nn.lora import ADAPTER
from pg_jax.parallel import hosts, sharding
from pg_jax.pretrained import weights
from pg_jax.saved import checkpoints, stored_arrays
from pg_jax.saved.model import open_model

log = logging.getLogger(__name__)


def restore(
    folder: epath.Path,
    method: Method,
    shardings: State,
    seed: int,
    has_unused_keys: Callable[[int], bool] = lambda step: False,
) -> State | None:
    """The newest good checkpoint, if there is one. It has no frozen weights.

    While a run has keys that it has not used yet, a change to them may reshape the weights and
    optimisers of a later stage. Those are then as a new run would have made them.
    """

    def read(checkpoint: epath.Path) -> State:
        step, shapes = int(checkpoint.name), method.state_shapes.without_frozen()
        with hosts.failing_together(stored_arrays.DamagedError):
            fits = not has_unused_keys(step) or checkpoints.fits(checkpoint, shapes)
        if fits:
            return checkpoints.restore(checkpoint, shapes, shardings.without_frozen())
        trees = checkpoints.items(fresh(method, shardings, seed).without_frozen())
        with hosts.failing_together(stored_arrays.DamagedError):
            for item, tree in trees.items():
                trees[item] = _overlaid(tree, stored_arrays.read(checkpoint, item))
        return checkpoints.from_items(trees)

    return checkpoints.restore_last_good(folder, read)


def completed(restored: State | None, config: Config, method: Method, shardings: State) -> State:
    """A restored state with its frozen weights, or else the state of step 0."""
    shapes, placed, given = method.state_shapes.params, shardings.params, {}
    path, base, blocks = config.train.init_from, *map(config.model.get, ("pretrained", "blocks"))
    with hosts.failing_together(UserError):  # A file may be on some hosts only.
        if FROZEN in shapes:
            if not hosts.is_first_host():  # That one checked its copy when it settled the config.
                weights.require_base(base, config.model.base_sha256)
            read = method.read_frozen or functools.partial(weights.load, base, blocks)
            given[FROZEN] = read(shapes[FROZEN], placed[FROZEN])
        if restored:
            return restored._replace(params=restored.params | given)
        if path:
            log.info(f"Starting from the weights of {path}.")
            given |= _saved(path, placed)
        elif blocks and base and FROZEN in shapes:
            given[ADAPTER] = weights.load(base, blocks, shapes[ADAPTER], placed[ADAPTER])
        elif blocks and base:
            given = weights.load(base, blocks, shapes, placed)
    state = fresh(method, shardings, config.seed, given)
    if path or not config.model.get("vectors"):
        return state
    params = sharding.on_this_host(state.params)
    with hosts.failing_together(UserError):
        params = method.warm_start(params)
    return state._replace(params=sharding.from_every_host(params, placed))


def fresh(method: Method, shardings: State, seed: int, given: Any = None) -> State:
    """Random weights but for those given, whose random values are never made."""

    def init(key: jax.Array, given: Any) -> State:
        state = method.init(key)
        arrays = checkpoints.by_name(state.params) | checkpoints.by_name(given)
        params = jax.tree.unflatten(jax.tree.structure(state.params), arrays.values())
        return state._replace(params=params)

    key_for_weights, _ = jax.random.split(jax.random.key(seed))
    return jax.jit(init, out_shardings=shardings, donate_argnums=1)(key_for_weights, given)


def _saved(path: str, shardings: Any) -> Any:
    model, placed = open_model(path), checkpoints.by_name(shardings)
    model = model if FROZEN in shardings else model.merged()
    stored = model.checked_weights(methods.build(model.config, model.tokenizer))
    return unflatten_dict(
        {name: sharding.from_every_host(x, placed[name]) for name, x in stored}, sep="/"
    )


def _overlaid(tree: Any, stored: Iterable[tuple[str, np.ndarray]]) -> Any:
    """The tree, with each stored array in place of the one of its name and shape."""
    arrays = checkpoints.by_name(tree)
    for name, array in stored:
        if name in arrays and arrays[name].shape == array.shape:
            arrays[name] = sharding.from_every_host(array, arrays[name].sharding)
    return jax.tree.unflatten(jax.tree.structure(tree), arrays.values())
