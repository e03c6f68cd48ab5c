"""Runs any method's stages in order, from its newest checkpoint to its last step."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from pg_jax.config import Config
from pg_jax.data import pipeline
from pg_jax.data.feeding import Feed
from pg_jax.errors import DivergedError, StoppedError
from pg_jax.method import Method, Metrics, Stage, State
from pg_jax.nn import stacking
from pg_jax.parallel import hosts, sharding
from pg_jax.saved.checkpoints import Checkpoints
from pg_jax.training import preemption, profiling, steps
from pg_jax.training.monitor import Monitor, means, merge, not_finite

if TYPE_CHECKING:  # It imports TensorFlow.
    from clu.metric_writers import MetricWriter

log = logging.getLogger(__name__)

# It gets the stage, the step, the state and the validation metrics.
AfterEvaluation = Callable[[Stage, int, State, dict[str, float]], None]


@dataclasses.dataclass
class Loop:
    train: Config  # That section of the config.
    seed: int
    method: Method
    feeds: Sequence[Feed]  # One for each stage, giving this host's rows of each batch.
    checkpoint_folder: epath.Path
    writer: "MetricWriter"

    def run(self, state: State, after_evaluation: AfterEvaluation, profiles: epath.Path) -> State:
        """Every step keeps the state placed as it is given. The given arrays are used up."""
        self._after_evaluation, self._profile_folder = after_evaluation, profiles
        self._mesh = sharding.make_mesh(self.train)
        state = self._stacked(state)
        self._shardings = jax.tree.map(lambda array: array.sharding, state)
        step = self._saved_step = int(state.step)
        self._checkpoints = Checkpoints(self.checkpoint_folder, self.train.keep_checkpoints)
        self._monitor = Monitor(self.writer, self.train, step, self.method.last_step)
        with (
            preemption.sigterm_noted() as self._sigterm,
            contextlib.closing(self._checkpoints),
            contextlib.closing(self._monitor),
            contextlib.ExitStack() as self._profile,
        ):
            start = 0
            for stage, feed in zip(self.method.stages, self.feeds, strict=True):
                if step < start + stage.steps:
                    state = self._run_stage(stage, feed, state, start)
                start += stage.steps
        return self._as_stored(state)

    def _stacked(self, state: State) -> State:
        return stacking.stack_in_place(state) if self.method.scans_layers else state

    def _as_stored(self, state: State) -> State:
        return stacking.unstack_in_place(state) if self.method.scans_layers else state

    def _run_stage(self, stage: Stage, feed: Feed, state: State, start: int) -> State:
        train_step = steps.train_step(stage, self._mesh, self._shardings)
        evaluate = steps.evaluation_step(stage, self._mesh, self._shardings)
        _, key = jax.random.split(jax.random.key(self.seed))  # The first half makes the weights.
        devices = jax.local_device_count()
        votes = [sharding.from_host_slices(np.full(devices, v), self._mesh) for v in (False, True)]
        done, end = int(state.step), start + stage.steps
        periods = self.train.log_every, self.train.eval_every, self.train.checkpoint_every
        unread: list[tuple[int, steps.Report]] = []
        self._monitor.restart_clock()
        batches = pipeline.prefetch(feed.training, done - start, stage.steps)
        for step, rows in enumerate(self._monitor.timed(batches), done + 1):
            self._start_or_end_profile(step, state)
            batch = sharding.from_host_slices(rows, self._mesh)
            state, report = train_step(state, batch, key, votes[self._sigterm.is_set()])
            unread.append((step, report))
            due = log_due, eval_due, save_due = [step % n == 0 or step == end for n in periods]
            # Reading a step's results waits for it, so stay one step ahead where possible.
            stop = False
            while len(unread) > (0 if any(due) or stop else 1):
                stop |= self._read_report(*unread.pop(0))
            self._checkpoints.raise_if_failed()
            if log_due:
                self._monitor.report_training(stage.name, step)
            if eval_due:  # Before the save, so that a checkpoint's curves are complete.
                state = self._evaluate(stage, feed, evaluate, step, state)
            stop = (stop or any(due)) and self._asked_to_stop(step)
            if save_due or stop:
                state = self._save(step, state)
            if stop:
                raise StoppedError(f"saved step {step} at SIGTERM. Run again to resume.")
            if any(due):
                self._monitor.restart_clock()
        return state

    def _start_or_end_profile(self, step: int, state: State) -> None:
        first = self.train.profile_step
        if first and step in (first, first + profiling.STEPS) and hosts.is_first_host():
            jax.block_until_ready(state)
            self._profile.close()
            if step == first:
                self._profile.enter_context(profiling.traced(self._profile_folder))

    def _read_report(self, step: int, report: steps.Report) -> bool:
        metrics, stop = report.read()
        if names := not_finite(metrics):
            raise self._diverged(step, "loss" if "loss" in names else names[0])
        self._monitor.add_step(metrics)
        return stop

    def _evaluate(self, stage: Stage, feed: Feed, run: Callable, step: int, state: State) -> State:
        """Gives up at SIGTERM, which leaves only seconds for a save."""
        self._require_finite(step, state)
        totals: Metrics = {}
        for rows in feed.validation():
            if self._asked_to_stop(step):
                return state
            batch = sharding.from_host_slices(rows, self._mesh)
            totals = merge(totals, jax.device_get(run(state.params, batch)))
        self._monitor.report_validation(stage.name, step, totals)
        if self._asked_to_stop(step):
            return state
        self._after_evaluation(stage, step, state := self._as_stored(state), means(totals))
        return self._stacked(state)

    def _asked_to_stop(self, step: int) -> bool:
        return step < self.method.last_step and hosts.any_host(self._sigterm.is_set())

    def _save(self, step: int, state: State) -> State:
        self._require_finite(step, state)
        self.writer.flush()
        self._checkpoints.save(step, state := self._as_stored(state))
        self._saved_step = step
        return self._stacked(state)

    def _require_finite(self, step: int, state: State) -> None:
        # This step's loss came before its update, so it does not vouch for the state.
        if not _all_finite(state.without_frozen()):
            raise self._diverged(step, "state")

    def _diverged(self, step: int, what: str) -> DivergedError:
        kept = f"The checkpoint of step {self._saved_step} is kept" if self._saved_step else None
        return DivergedError(
            f"The {what} is not finite at step {step}. {kept or 'Nothing was saved'}; "
            "run again with a lower learning rate."
        )


@jax.jit
def _all_finite(state: State) -> jax.Array:
    return jnp.stack([jnp.isfinite(array).all() for array in jax.tree.leaves(state)]).all()
