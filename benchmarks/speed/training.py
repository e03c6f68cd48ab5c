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
from pg_jax.method import Batch, Method, Metrics
from pg_jax.parallel import sharding
from pg_jax.saved.pretrained import hub
from pg_jax.saved.pretrained.settings import resolve
from pg_jax.text.tokenizers import KINDS, Tokenizer
from pg_jax.training.steps import train_step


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
    methods.validate(settings := resolve(settings, None))
    with tempfile.TemporaryDirectory() as folder:
        data = prepared.Prepared(epath.Path(folder))
        recipe = prepared.Recipe(settings.data, settings.tokenizer)
        if base := settings.model.get("pretrained"):
            recipe = recipe._replace(pretrained_vocabulary=hub.find(base, "tokenizer.json"))
        steps.prepare(recipe, data, recipe.fingerprints())
        tokenizer = KINDS[settings.tokenizer.kind](data.tokenizer_file.read_bytes())
        # A few sentences give a smaller vocabulary, but the model must have its full size.
        tokenizer.vocab_size = settings.tokenizer.vocab_size
        method = methods.build(settings, tokenizer)
        host_slice = sharding.own_slice(sharding.make_mesh(settings.train))
        feed = method.stages[-1].feed(data.stores(), host_slice)
        yield Setup(settings, tokenizer, method, feed.training)


class Trainer:
    """Each call takes the same steps, so that the first compiles every shape."""

    def __init__(self, setup: Setup, count: int):
        self._batch_at, self._count, train = setup.batch_at, count, setup.config.train
        self._mesh = sharding.make_mesh(train)
        shardings = sharding.state_shardings(setup.method.state_shapes, self._mesh)
        self._step = train_step(setup.method.stages[-1], self._mesh, shardings)
        self.key = jax.random.key(0)
        self.state = jax.jit(setup.method.init, out_shardings=shardings)(self.key)
        self.metrics: list[Metrics] = []

    def __call__(self) -> dict[str, float]:
        found, votes = [], np.zeros(self._mesh.size, bool)
        for step in range(self._count):
            batch = sharding.from_host_slices(self._batch_at(step), self._mesh)
            self.state, (metrics, _) = self._step(self.state, batch, self.key, votes)
            found.append(metrics)
        jax.block_until_ready(self.state)
        self.metrics = jax.device_get(found)
        units = [unit for unit in ("examples", "tokens", "flops") if unit in metrics]
        done = {unit: sum(float(each[unit].total) for each in self.metrics) for unit in units}
        return done | {"steps": self._count}
