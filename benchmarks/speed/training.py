"""The real train steps on real batches, with no work directory, TensorFlow or Orbax."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath

from pg_jax import config, methods
from pg_jax.data.preparing import prepared, steps
from pg_jax.method import Batch, Method, Metrics, State
from pg_jax.nn.stacking import stack
from pg_jax.parallel import sharding
from pg_jax.pretrained import hub
from pg_jax.pretrained.settings import resolve
from pg_jax.text.tokenizers import KINDS, Tokenizer
from pg_jax.training.monitor import not_finite
from pg_jax.training.steps import state_shapes, train_step

RANDOM_BASE = "random weights"  # In the place of a pretrained model. The config gives the sizes.


class Setup(NamedTuple):
    config: config.Config
    tokenizer: Tokenizer
    method: Method
    batch_at: Callable[[int], Batch]


@contextlib.contextmanager
def set_up(name: str, pairs: str, overrides: Mapping[str, Any]) -> Iterator[Setup]:
    """The last stage of a config, on `pairs`."""
    given = {"data.train": pairs, "data.monolingual": "", "data.languages": "", **overrides}
    settings = config.load(name, {key: str(value) for key, value in given.items()})
    base = settings.model.get("pretrained", "").removeprefix(RANDOM_BASE)
    methods.validate(settings := resolve(settings, None) if base else settings)
    with tempfile.TemporaryDirectory() as folder:
        data = prepared.Prepared(epath.Path(folder))
        recipe = prepared.Recipe(settings.data, settings.tokenizer)
        if base:
            recipe = recipe._replace(pretrained_vocabulary=hub.find(base, "tokenizer.json"))
        steps.prepare(recipe, data, recipe.fingerprints())
        tokenizer = KINDS[settings.tokenizer.kind](data.tokenizer_file.read_bytes())
        # A few sentences give a smaller vocabulary, but the model must have its full size.
        tokenizer.vocab_size = settings.tokenizer.vocab_size
        method = methods.build(settings, tokenizer)
        host_slice = sharding.own_slice(sharding.make_mesh(settings.train))
        feed = method.stages[-1].feed(data.stores(), host_slice)
        feed.training(0)  # Maps the store's files, which then outlive the folder.
        yield Setup(settings, tokenizer, method, feed.training)


def random_like(shapes: Any) -> Any:
    """Weights for a model too large to initialise quickly."""
    keys = iter(jax.random.split(jax.random.key(0), len(jax.tree.leaves(shapes))))
    return jax.tree.map(lambda x: 0.02 * jax.random.normal(next(keys), x.shape, x.dtype), shapes)


class Trainer:
    """Each call takes the same steps."""

    def __init__(self, setup: Setup, count: int):
        self._batch_at, self._count, method = setup.batch_at, count, setup.method
        self._mesh, self.key = sharding.make_mesh(setup.config.train), jax.random.key(0)
        shapes = state_shapes(method)
        shardings = sharding.state_shardings(shapes, self._mesh)
        self._step = train_step(method.stages[-1], self._mesh, shardings)
        if method.scans_layers:
            step, _, moments = jax.jit(lambda key: stack(method.init(key))._replace(params=None))(
                self.key
            )
            self.state = jax.device_put(State(step, random_like(shapes.params), moments), shardings)
        else:
            self.state = jax.jit(method.init, out_shardings=shardings)(self.key)
        self.metrics: list[Metrics] = []

    def __call__(self) -> dict[str, float]:
        reports, votes = [], np.zeros(self._mesh.size, bool)
        for step in range(self._count):
            batch = sharding.from_host_slices(self._batch_at(step), self._mesh)
            self.state, report = self._step(self.state, batch, self.key, votes)
            reports.append(report)
        jax.block_until_ready(self.state)
        self.metrics = [report.read()[0] for report in reports]
        if names := not_finite(self.metrics[-1]):
            raise ValueError(f"These are not finite: {', '.join(names)}.")
        units = [unit for unit in ("examples", "tokens", "flops") if unit in self.metrics[0]]
        return {unit: sum(float(each[unit].total) for each in self.metrics) for unit in units}
