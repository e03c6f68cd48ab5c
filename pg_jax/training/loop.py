"""Runs any method's stages in order, from its newest checkpoint to its last step."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
from etils import epath

from pg_jax.config import Config
from pg_jax.errors import DivergedError
from pg_jax.methods import Batch, Feed, Method, Metrics, Stage, State
from pg_jax.training import sharding
from pg_jax.training.checkpoints import Checkpoints, restore_state, saved_steps
from pg_jax.training.monitor import Monitor, Writer, merge, not_finite

log = logging.getLogger(__name__)


def in_order(batch_at: Callable[[int], Batch], start: int, stop: int) -> Iterator[Batch]:
    return map(batch_at, range(start, stop))


@dataclasses.dataclass
class Loop:
    config: Config
    method: Method
    feeds: Sequence[Feed]  # One for each stage.
    checkpoint_folder: epath.Path
    writer: Writer
    after_evaluation: Callable[[int, State], None] = lambda step, state: None
    read_batches: Callable[[Callable[[int], Batch], int, int], Iterator[Batch]] = in_order

    def __post_init__(self) -> None:
        self._train = self.config.train
        self._mesh = sharding.make_mesh(self._train)
        self._init_key, self._step_key = jax.random.split(jax.random.key(self.config.seed))
        shapes = jax.eval_shape(self.method.init, self._init_key)
        self._shardings = sharding.state_shardings(shapes, self._mesh, self._train.sharding)

    def run(self) -> State:
        state = self._first_state()
        step, last_step = int(state.step), sum(stage.steps for stage in self.method.stages)
        self._saved_step = step
        self._checkpoints = Checkpoints(self.checkpoint_folder, self._train.keep_checkpoints)
        self._monitor = Monitor(self.writer, self._train, step, last_step)
        with contextlib.closing(self._checkpoints), contextlib.closing(self._monitor):
            start = 0
            for stage, feed in zip(self.method.stages, self.feeds, strict=True):
                if step < start + stage.steps:
                    state = self._run_stage(stage, feed, state, start)
                start += stage.steps
        return state

    def _first_state(self) -> State:
        if steps := saved_steps(self.checkpoint_folder):
            log.info(f"Resuming from step {steps[-1]}.")
            return restore_state(self.checkpoint_folder, self.method, self._shardings)
        state = jax.jit(self.method.init, out_shardings=self._shardings)(self._init_key)
        params = self.method.warm_start(state.params)
        return state._replace(params=jax.device_put(params, self._shardings.params))

    def _run_stage(self, stage: Stage, feed: Feed, state: State, start: int) -> State:
        rows, whole = sharding.by_row(self._mesh), sharding.replicated(self._mesh)
        train_step = jax.jit(
            lambda state, batch, key: stage.step(state, batch, jax.random.fold_in(key, state.step)),
            in_shardings=(self._shardings, rows, whole),
            out_shardings=(self._shardings, whole),
            donate_argnums=0,
        )
        evaluate = jax.jit(stage.evaluate, in_shardings=(self._shardings.params, rows))
        done, end = int(state.step), start + stage.steps
        periods = self._train.log_every, self._train.eval_every, self._train.checkpoint_every
        unread: list[tuple[int, Metrics]] = []
        self._monitor.restart_clock()
        for step, batch in enumerate(
            self.read_batches(feed.training, done - start, stage.steps), done + 1
        ):
            state, metrics = train_step(state, batch, self._step_key)
            unread.append((step, metrics))
            due = log_due, eval_due, save_due = [step % n == 0 or step == end for n in periods]
            # Reading a step's metrics waits for it, so stay one step ahead where possible.
            while len(unread) > (0 if any(due) else 1):
                self._read_metrics(*unread.pop(0))
            if log_due:
                self._monitor.report_training(stage.name, step)
            if save_due:
                self._save(step, state)
            if eval_due:
                totals: Metrics = {}
                for held_out in feed.validation():
                    totals = merge(totals, jax.device_get(evaluate(state.params, held_out)))
                self._monitor.report_validation(stage.name, step, totals)
                self.after_evaluation(step, state)
            if any(due):
                self._monitor.restart_clock()
        return state

    def _read_metrics(self, step: int, metrics: Metrics) -> None:
        metrics = jax.device_get(metrics)
        if names := not_finite(metrics):
            raise self._diverged(step, "loss" if "loss" in names else names[0])
        self._monitor.add_step(metrics)

    def _save(self, step: int, state: State) -> None:
        # This step's loss came before its update, so it does not vouch for the state.
        if not _all_finite(state):
            raise self._diverged(step, "state")
        self._checkpoints.save(step, state)
        self._saved_step = step

    def _diverged(self, step: int, what: str) -> DivergedError:
        kept = f"The checkpoint of step {self._saved_step} is kept" if self._saved_step else None
        return DivergedError(
            f"The {what} is not finite at step {step}. {kept or 'Nothing was saved'}; "
            "run again with a lower learning rate."
        )


@jax.jit
def _all_finite(state: State) -> jax.Array:
    return jnp.stack([jnp.isfinite(array).all() for array in jax.tree.leaves(state)]).all()
