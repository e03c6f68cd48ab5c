"""Validation curves: whether they have flattened, and their plot."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

Curve = dict[int, float]

FLAT = 0.01  # The most that a flat curve falls over its last quarter.


def validation_loss(workdir: Path) -> Curve:
    events = EventAccumulator(str(workdir / "events"), size_guidance={"tensors": 0}).Reload()
    return {e.step: make_ndarray(e.tensor_proto).item() for e in events.Tensors("validation/loss")}


def late_fall(curve: Curve, end: int) -> float | None:
    """The share of the loss that went in the last quarter before `end`, if the curve shows it."""
    steps = sorted(curve)
    if steps[0] > 0.75 * end:
        return None
    before, after = np.interp([0.75 * end, end], steps, [curve[step] for step in steps])
    return float(1 - after / before)


def plot(curves: Mapping[str, Curve], path: Path) -> None:
    """Each over the share of its run, as the runs take the same pairs in unlike batches."""
    figure = Figure((6.8, 3.4), layout="constrained")
    axes = figure.subplots()
    for (name, curve), marker in zip(curves.items(), "os^Dv*PX", strict=False):
        shares = [100 * step / max(curve) for step in curve]
        axes.plot(shares, list(curve.values()), marker=marker, markersize=4, label=name)
    axes.set(xlabel="Share of the run, %", ylabel="Validation loss, nats a token")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(linewidth=0.3, alpha=0.6)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    figure.savefig(path, dpi=130)
