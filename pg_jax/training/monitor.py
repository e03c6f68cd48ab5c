"""Turns each step's metrics into log lines, a progress bar and summaries."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import jax
import numpy as np
from tqdm import tqdm

from pg_jax.config import Config
from pg_jax.method import Batch, Metrics

if TYPE_CHECKING:  # It imports TensorFlow.
    from clu.metric_writers import MetricWriter

# Dense bfloat16 TFLOP/s of one device, by the first name that its `device_kind` contains.
_PEAK_TFLOPS = {
    "A100": 312,
    "H100 PCIe": 756,
    "H100 80GB HBM3": 989,
    "H200 NVL": 835,
    "H200": 989,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5e": 197,
    "TPU v5": 459,
    "TPU v6": 918,
}

log = logging.getLogger(__name__)


def peak_tflops(device_kind: str) -> float | None:
    return next((peak for name, peak in _PEAK_TFLOPS.items() if name in device_kind), None)


def merge(total: Metrics, metrics: Metrics) -> Metrics:
    """Leaves out what counted nothing, so that a last value is that of a step which had one."""
    new = {name: metric for name, metric in metrics.items() if metric.count}
    return total | {name: total[name].merge(m) if name in total else m for name, m in new.items()}


def means(metrics: Metrics) -> dict[str, float]:
    return {name: float(m.compute()) for name, m in metrics.items() if m.count}


def not_finite(metrics: Metrics) -> list[str]:
    return [name for name, metric in metrics.items() if not np.isfinite(metric.total)]


def _device_memory() -> dict[str, float]:
    """In GiB, on this host's fullest device. A CPU reports none."""
    reports = [device.memory_stats() or {} for device in jax.local_devices()]
    tags = {"bytes_in_use": "memory/in_use_gib", "peak_bytes_in_use": "memory/peak_gib"}
    return {
        tag: max(report[name] for report in reports) / 2**30
        for name, tag in tags.items()
        if name in reports[0]
    }


class Monitor:
    def __init__(self, writer: "MetricWriter", train: Config, first_step: int, last_step: int):
        self._writer, self._last_step = writer, last_step
        self._peak_tflops = train.peak_tflops or peak_tflops(jax.devices()[0].device_kind)
        self._window: Metrics = {}
        self._steps, self._seconds, self._input_wait = 0, 0.0, 0.0
        self._clock = time.monotonic()
        # tqdm draws only in a terminal.
        self._bar = tqdm(
            initial=first_step,
            total=last_step,
            unit="step",
            smoothing=0.05,
            disable=None if jax.process_index() == 0 else True,
            leave=False,
        )

    def restart_clock(self) -> None:
        """Keeps the time since the last step, spent on evaluation or saving, out of the speed."""
        self._clock = time.monotonic()

    def timed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Passes the batches on, and notes how long the loop waits for each."""
        asked_at = time.monotonic()
        for batch in batches:
            self._input_wait += time.monotonic() - asked_at
            yield batch
            asked_at = time.monotonic()

    def add_step(self, metrics: Metrics) -> None:
        self._window = merge(self._window, metrics)
        self._steps += 1
        self._seconds += time.monotonic() - self._clock
        self.restart_clock()
        self._bar.update()

    def report_training(self, stage: str, step: int) -> None:
        """Means since the last report, or for a `LastValue` the newest."""
        rates = {
            name: float(self._window.pop(name).total) / self._seconds
            for name in ("examples", "tokens", "flops")
            if name in self._window
        }
        flops = rates.pop("flops", 0)
        scalars = {f"train/{name}": value for name, value in means(self._window).items()}
        scalars["speed/step_seconds"] = self._seconds / self._steps
        scalars["speed/input_wait"] = self._input_wait / self._steps
        line = f"loss {scalars['train/loss']:.3f}"
        for name, rate in rates.items():
            scalars[f"speed/{name}_per_second"] = rate
            line += f", {rate:,.0f} {name}/s"
        if flops:
            scalars["speed/model_tflops"] = flops / 1e12
        if flops and self._peak_tflops:
            scalars["speed/mfu"] = flops / 1e12 / (self._peak_tflops * jax.device_count())
            line += f", MFU {scalars['speed/mfu']:.1%}"
        self._report(stage, step, scalars | _device_memory(), line)
        self._window = {}
        self._steps, self._seconds, self._input_wait = 0, 0.0, 0.0

    def report_validation(self, stage: str, step: int, metrics: Metrics) -> None:
        if scalars := {f"validation/{name}": value for name, value in means(metrics).items()}:
            self._report(stage, step, scalars, f"validation loss {scalars['validation/loss']:.3f}")

    def close(self) -> None:
        self._bar.close()

    def _report(self, stage: str, step: int, scalars: Mapping[str, float], line: str) -> None:
        self._writer.write_scalars(step, scalars)
        log.info(f"{stage} step {step}/{self._last_step}: {line}")
