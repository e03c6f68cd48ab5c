"""Validation curves: whether they have flattened, and their plot."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator, TensorEvent
from tensorboard.util.tensor_util import make_ndarray

from pg_jax.data.quiet_tensorflow import import_tensorflow

Curve = dict[int, float]

FLAT = 0.01  # The most that a flat curve falls over its last quarter.


def validation_loss(workdir: Path) -> Curve:
    return logged(workdir, "validation/loss")


def logged(workdir: Path, tag: str) -> Curve:
    return {event.step: make_ndarray(event.tensor_proto).item() for event in _events(workdir, tag)}


def minutes(workdir: Path) -> float:
    """From the run's start to its last step, with compilation, evaluation and any pause."""
    start, end = _events(workdir, "config")[0], _events(workdir, "train/loss")[-1]
    return (end.wall_time - start.wall_time) / 60


def _events(workdir: Path, tag: str) -> list[TensorEvent]:
    import_tensorflow()  # Or TensorBoard would, with its start-up messages.
    events = EventAccumulator(str(workdir / "events"), size_guidance={"tensors": 0}).Reload()
    return events.Tensors(tag)


def late_fall(curve: Curve, end: int) -> float | None:
    """The share of the loss that went in the last quarter before `end`, if the curve shows it."""
    steps = sorted(curve)
    if steps[0] > 0.75 * end:
        return None
    before, last = np.interp([0.75 * end, end], steps, [curve[step] for step in steps])
    return float(1 - last / before)


def late_fall_cell(curve: Curve) -> str:
    fall = late_fall(curve, max(curve))
    return "-" if fall is None else f"{fall:.1%}"


def plot(curves: Mapping[str, Curve], path: Path) -> None:
    """A panel for each, as a loss a word, a loss a subword and a VAE's bound share no scale."""
    rows = math.ceil(len(curves) / 3)
    figure = Figure((8, 2.2 * rows), layout="constrained")
    for place, (name, curve) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, 3, place)
        axes.plot(list(curve), list(curve.values()), marker="o", markersize=3)
        axes.set_title(name, size=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(linewidth=0.3, alpha=0.6)
    figure.supxlabel("Step", size=10)
    figure.supylabel("Validation loss, nats a token", size=10)
    figure.savefig(path, dpi=110)
