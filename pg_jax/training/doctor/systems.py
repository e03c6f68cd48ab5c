"""Takes a few steps of each paper's system on all devices, and again on one CPU."""

import math
import time
from typing import Any

import jax
import numpy as np

from pg_jax import config, methods
from pg_jax.method import Metrics, State
from pg_jax.nn.precision import use_bfloat16
from pg_jax.parallel import sharding
from pg_jax.training import stand_ins, steps
from pg_jax.training.doctor.machines import require_on_every_host
from pg_jax.training.monitor import means

# Overrides of the `paper` configs: their last stages, at sizes that a CPU takes in seconds.
SIZES: dict[str, dict[str, Any]] = {
    "lm": {
        "model.layers": 2,
        "model.width": 96,
        "model.heads": 2,
        "model.inner_width": 384,
        "data.max_tokens": 16,
        "optimizer.learning_rate": 2e-3,
        "optimizer.warmup_steps": 0,
        "train.monolingual_steps": 0,
        "train.sharding": "fully_sharded",
    },
    "mcwgan": {
        "model.embedding_width": 32,
        "model.hidden": 32,
        "model.encoder_layers": 1,
        "critic.blocks": 1,
        "critic.block_layers": 1,
        "data.max_tokens": 6,
        "generator_optimizer.learning_rate": 1e-2,
        "critic_optimizer.learning_rate": 1e-3,
        "train.likelihood_steps": 0,
    },
}
_FEWEST_ROWS, _WORDS = 32, 1024
_COMPARED_STEPS, _TIMED_STEPS = 3, 10
_RELATIVE, _ABSOLUTE = 0.03, 0.05  # Products in bfloat16 explain under 1%.
# For so few steps, a CPU would spend longer on optimising them than on taking them.
_QUICK_COMPILER = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
}


def against_the_cpu(name: str) -> str:
    """Every step is on the same batch, so that a wrong update shows in the next loss."""
    rows = math.ceil(_FEWEST_ROWS / jax.device_count()) * jax.device_count()
    sizes = SIZES[name] | {"train.row_multiple": rows, "tokenizer.vocab_size": _WORDS}
    sizes |= {"train.batch_size": rows} if name == "mcwgan" else {"train.batch_tokens": rows}
    precision = "bfloat16" if use_bfloat16("auto") else "float32"
    cpu = jax.local_devices(backend="cpu")[0]
    with jax.default_device(cpu):
        reference = _Trainer(name, sizes | {"train.precision": "float32"}, [cpu])
        state = reference.first_state()
        expected = reference.take(_COMPARED_STEPS, state)
    trainer = _Trainer(name, sizes | {"train.precision": precision}, jax.devices())
    found = trainer.take(_COMPARED_STEPS, state)
    differences = _differences(found, expected)
    require_on_every_host(not differences, "".join(differences[:1]))

    start = time.perf_counter()
    tokens = sum(float(metrics["tokens"].total) for metrics in trainer.take(_TIMED_STEPS, state))
    rate = tokens / (time.perf_counter() - start)
    ours, theirs = (" ".join(f"{means(m)['loss']:.3f}" for m in run) for run in (found, expected))
    return f"losses {ours} in {precision}, and {theirs} on the CPU; {rate:,.0f} tokens/s"


def _differences(found: list[Metrics], expected: list[Metrics]) -> list[str]:
    """A loss near its first value says little, so the gradients' norms are compared too."""
    return [
        f"at step {step}, {name} is {ours.get(name, math.nan):.4g}, but {value:.4g} on the CPU."
        for step, ours, theirs in zip(
            range(1, len(found) + 1), map(means, found), map(means, expected), strict=True
        )
        for name, value in theirs.items()
        if "loss" in name or name.startswith("gradient_norm")
        if not math.isclose(ours.get(name, math.nan), value, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
    ]


class _Trainer:
    """The training loop's own step on the given devices, with one batch of random words."""

    def __init__(self, name: str, sizes: dict[str, Any], devices: list[Any]):
        settings = config.load(f"{name}:paper", {key: str(value) for key, value in sizes.items()})
        self._method = methods.build(settings, stand_ins.tokenizer(settings))
        mesh, shapes = sharding.make_mesh(settings.train, devices), self._method.state_shapes
        self._shardings = sharding.state_shardings(shapes, mesh)
        stage = self._method.stages[-1]
        rows = stand_ins.random_batch(stage.largest_batch, settings), np.zeros(mesh.size, bool)
        placed = jax.tree.map(lambda _: sharding.by_row(mesh), rows)
        batch, votes = sharding.from_every_host(rows, placed)
        self._arguments = batch, jax.random.key(0), votes
        # An accelerator would round float32 products too, by more than a CPU can tell us.
        with jax.default_matmul_precision("highest"):
            lowered = steps.train_step(stage, mesh, self._shardings).lower(shapes, *self._arguments)
        self._step = lowered.compile(_QUICK_COMPILER if devices[0].platform == "cpu" else None)

    def first_state(self) -> State:
        key = jax.random.key(0)
        return jax.device_get(jax.jit(self._method.init, compiler_options=_QUICK_COMPILER)(key))

    def take(self, count: int, state: State) -> list[Metrics]:
        found, state = [], sharding.from_every_host(state, self._shardings)
        for _ in range(count):
            state, (metrics, _) = self._step(state, *self._arguments)
            found.append(metrics)
        return jax.device_get(found)
