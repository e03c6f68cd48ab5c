"""The loop on a stand-in method with two stages and two optimisers."""

import json
import signal
from collections import defaultdict
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from clu.metrics import LastValue
from etils import epath

from pg_jax.data import pipeline
from pg_jax.data.feeding import Feed
from pg_jax.errors import DivergedError, StoppedError, UserError
from pg_jax.method import Method, Stage, State, average
from pg_jax.parallel import sharding
from pg_jax.saved import checkpoints
from pg_jax.training import first_state, monitor
from pg_jax.training.loop import Loop
from pg_jax.training.monitor import peak_tflops
from tests.helpers import tiny_config

OPTIMIZERS = {"first": optax.adam(0.1), "second": optax.sgd(0.1, momentum=0.9)}


@pytest.fixture(autouse=True)
def no_reading_ahead(monkeypatch):
    monkeypatch.setattr(pipeline, "prefetch", lambda batch_at, *steps: map(batch_at, range(*steps)))


class Recorder:
    def __init__(self):
        self.scalars = defaultdict(dict)

    def write_scalars(self, step, scalars):
        for name, value in scalars.items():
            self.scalars[name][step] = value

    def flush(self):
        pass


def init(key):
    params = {name: jax.random.normal(key, (2,)) for name in OPTIMIZERS}
    return State(jnp.array(0), params, {n: o.init(params[n]) for n, o in OPTIMIZERS.items()})


def stage(name, steps, trained, spoil_state_at):
    def step(state, batch, key):
        params, optimizer, noise = dict(state.params), dict(state.optimizer), jax.random.normal(key)
        for part in trained:
            gradient = params[part] - batch.mean() + noise
            update, optimizer[part] = OPTIMIZERS[part].update(gradient, optimizer[part])
            params[part] += jnp.where(state.step + 1 == spoil_state_at, jnp.inf, update)
        metrics = {"loss": batch.mean(), "noise": noise, "tokens": 8, "flops": 1e9}
        on_odd_steps = LastValue(value=state.step + 1.0, count=(state.step + 1) % 2)
        metrics = jax.tree.map(average, metrics) | {"odd_step": on_odd_steps}
        return State(state.step + 1, params, optimizer), metrics

    return Stage(
        name, steps, None, step, lambda _, batch: {"loss": average(batch.sum(), len(batch))}, None
    )


def run(folder, bad_batch=None, spoil_state_at=-1, stop_at=None, reading=lambda f: f, **settings):
    """Three steps, then seven. The loss at a stage's step k is k."""
    stages = stage("a", 3, ["first"], -1), stage("b", 7, OPTIMIZERS, spoil_state_at)
    method = Method(init, stages, None, None)
    feed = Feed(
        reading(lambda k: np.full(8, np.nan if k == bad_batch else k, np.float32)),
        lambda: [np.ones(3, np.float32), np.zeros(1, np.float32)],
    )
    train = {"log_every": 1, "checkpoint_every": 2, "eval_every": 5} | settings
    config, writer = tiny_config({f"train.{k}": v for k, v in train.items()}), Recorder()

    def after_evaluation(stage, step, state, metrics):
        if step == stop_at:
            signal.raise_signal(signal.SIGTERM)

    folder = epath.Path(folder)
    shardings = sharding.state_shardings(method.state_shapes, sharding.local_mesh())
    state = first_state.restore(folder, method, shardings, seed=0)
    state = state or first_state.fresh(method, shardings, seed=0)
    loop = Loop(config.train, 0, method, [feed, feed], folder, writer)
    return loop.run(state, after_evaluation, folder.parent), writer.scalars


def test_stages_run_in_order_each_with_its_own_batches_and_new_keys(tmp_path):
    _, scalars = run(tmp_path)
    assert list(scalars["train/loss"].items()) == list(enumerate([0, 1, 2, *range(7)], 1))
    assert len(set(scalars["train/noise"].values())) == 10
    assert scalars["validation/loss"] == {3: 0.75, 5: 0.75, 10: 0.75}  # Not a mean of means.
    assert checkpoints.saved_steps(epath.Path(tmp_path)) == [6, 8, 10]


def test_a_logged_value_is_the_mean_since_the_last_or_the_newest_that_counted(tmp_path):
    _, scalars = run(tmp_path, log_every=7)
    assert scalars["train/loss"] == {3: 1, 7: 1.5, 10: 5}
    assert scalars["train/odd_step"] == {3: 3, 7: 7, 10: 9}


def test_step_time_and_input_wait_leave_out_evaluation(tmp_path, monkeypatch):
    """On this clock a stage's batch k takes k seconds, a step 10 more, and an evaluation 1000."""
    now = [0]
    monkeypatch.setattr(monitor, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def taking(seconds, function):
        def slow(*arguments):
            now[0] += seconds(*arguments)
            return function(*arguments)

        return slow

    monkeypatch.setattr(Loop, "_read_report", taking(lambda *_: 10, Loop._read_report))
    monkeypatch.setattr(Loop, "_evaluate", taking(lambda *_: 1000, Loop._evaluate))
    _, scalars = run(tmp_path, log_every=7, reading=lambda read: taking(lambda k: k, read))
    assert scalars["speed/input_wait"] == {3: 1, 7: 1.5, 10: 5}
    assert scalars["speed/step_seconds"] == {3: 11, 7: 11.5, 10: 15}


@pytest.mark.parametrize(
    ("gibibytes", "expected"),
    [([(1, 5), (3, 4)], {"memory/in_use_gib": {1: 3}, "memory/peak_gib": {1: 5}}), ([], {})],
)
def test_memory_is_that_of_the_fullest_device_if_it_reports_any(monkeypatch, gibibytes, expected):
    reports = [{"bytes_in_use": a << 30, "peak_bytes_in_use": b << 30} for a, b in gibibytes]
    devices = [SimpleNamespace(memory_stats=lambda r=report: r) for report in reports or [None]]
    watching = monitor.Monitor(writer := Recorder(), tiny_config({}).train, 0, 1)
    watching.add_step({"loss": average(1)})
    monkeypatch.setattr(jax, "local_devices", lambda: devices)
    watching.report_training("a", 1)
    assert {tag: v for tag, v in writer.scalars.items() if tag.startswith("memory/")} == expected


@pytest.mark.parametrize("stop_at", [3, 5])
def test_resuming_at_or_after_a_change_of_stage_gives_the_same_bits(tmp_path, stop_at):
    with pytest.raises(StoppedError, match=f"saved step {stop_at} "):
        run(tmp_path / "broken", stop_at=stop_at)
    resumed, scalars = run(tmp_path / "broken")
    assert min(scalars["train/loss"]) == stop_at + 1
    assert checkpoints.digest(resumed) == checkpoints.digest(run(tmp_path / "whole")[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"bad_batch": 3}, "loss is not finite at step 7"),
        ({"bad_batch": 4}, "loss is not finite at step 8"),
        ({"spoil_state_at": 8}, "state is not finite at step 8"),
    ],
)
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, fault, message):
    with pytest.raises(DivergedError, match=f"{message}. The checkpoint of step 6 is kept"):
        run(tmp_path / "run", keep_checkpoints=1, log_every=100, **fault)
    assert checkpoints.saved_steps(epath.Path(tmp_path / "run")) == [6]
    assert checkpoints.digest(run(tmp_path / "run")[0]) == checkpoints.digest(
        run(tmp_path / "x")[0]
    )


def test_sigterm_at_the_last_step_lets_the_run_finish(tmp_path):
    assert run(tmp_path, stop_at=10)[0].step == 10


def test_with_no_good_checkpoint_nothing_is_moved(tmp_path):
    run(tmp_path / "checkpoints")
    for file in tmp_path.glob("checkpoints/*/checksums/metadata"):
        sums = json.loads(file.read_text())
        file.write_text(json.dumps(sums | {"params": sums["params"][::-1]}))
    with pytest.raises(UserError, match=r"(?s)10 cannot be read.*checksums.*no good one"):
        run(tmp_path / "checkpoints")
    assert sorted(p.name for p in tmp_path.glob("*/*")) == ["10", "6", "8"]


def test_the_digest_covers_the_optimisers():
    state = init(jax.random.key(0))
    changed = state._replace(optimizer=jax.tree.map(lambda x: x + 1, state.optimizer))
    assert checkpoints.digest(state) != checkpoints.digest(changed)


def test_mfu_appears_only_where_the_peak_is_known(tmp_path):
    assert "speed/mfu" not in run(tmp_path / "unknown")[1]
    _, scalars = run(tmp_path / "known", peak_tflops=4)
    steps_per_second = scalars["speed/tokens_per_second"][9] / 8
    assert scalars["speed/mfu"][9] == pytest.approx(steps_per_second * 1e9 / 4e12)
    kinds = ["TPU v5 lite", "TPU v5", "TPU v6 lite", "NVIDIA H100 PCIe", "Tesla T4"]
    assert list(map(peak_tflops, kinds)) == [197, 459, 918, 756, None]


@pytest.mark.parametrize(("first", "traced"), [(5, 5), (9, 2)])
def test_a_profile_holds_five_steps_or_those_that_are_left(tmp_path, first, traced):
    run(epath.Path(tmp_path / "checkpoints"), profile_step=first)
    (file,) = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(file)).planes
    events = [
        dict(event.stats) for plane in planes for line in plane.lines for event in line.events
    ]
    assert len({e["run_id"] for e in events if e.get("hlo_module") == "jit_step"}) == traced
