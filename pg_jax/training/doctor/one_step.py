"""Takes one real train step of a tiny language model, on all devices."""

import tempfile

import jax
import numpy as np
from etils import epath

from pg_jax import config, methods
from pg_jax.data import readers
from pg_jax.data.preparing import steps as preparing
from pg_jax.data.preparing.prepared import Prepared, Recipe
from pg_jax.nn import stacking
from pg_jax.parallel import sharding
from pg_jax.text.tokenizers import KINDS
from pg_jax.training import steps
from pg_jax.training.doctor.machines import require_on_every_host
from pg_jax.training.monitor import means, not_finite


def is_finite() -> str:
    sizes = {"model.layers": "1", "train.row_multiple": str(jax.device_count())}
    settings = config.load("lm:tiny", sizes | {"train.sharding": "fully_sharded"})
    mesh = sharding.make_mesh(settings.train)
    with tempfile.TemporaryDirectory() as folder:  # Each host makes the same toy data for itself.
        data = Prepared(epath.Path(folder))
        # In a job's log, its counts would be taken for those of the job's own data.
        with readers.without_warnings():
            preparing.prepare(Recipe(settings.data, settings.tokenizer), data, {})
        tokenizer = KINDS[settings.tokenizer.kind](data.tokenizer_file.read_bytes())
        method = methods.build(settings, tokenizer)
        stage = method.stages[-1]
        rows = stage.feed(data.stores(), sharding.own_slice(mesh)).training(0)
    shardings, key = sharding.state_shardings(steps.state_shapes(method), mesh), jax.random.key(0)
    state = jax.jit(lambda key: stacking.stack(method.init(key)), out_shardings=shardings)(key)
    batch, votes = sharding.from_host_slices((rows, np.zeros(len(mesh.local_devices), bool)), mesh)
    _, report = steps.train_step(stage, mesh, shardings)(state, batch, key, votes)
    metrics, _ = report.read()
    names = not_finite(metrics)
    require_on_every_host(not names, f"these are not finite: {', '.join(names)}.")
    return f"a tiny model's loss and gradient are finite; the loss is {means(metrics)['loss']:.2f}"
