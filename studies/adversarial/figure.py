"""The generator's learning curve, and each arm's quality against its variety."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from studies import curves, reports
from studies.adversarial.arms import GENERATOR
from studies.study import Report

_ARMS = {"control": "Likelihood", "mcwgan": "MC-WGAN", "beta_0": "Beta = 0"}


def plot(folder: Path) -> None:
    """For the seeds that are scored so far. The folder's own, seed 0, has the temperatures."""
    figure = Figure((8, 3), layout="constrained")
    learning, trade = figure.subplots(1, 2)
    curve = curves.validation_loss(folder / GENERATOR)
    learning.plot(list(curve), list(curve.values()), marker="o", markersize=3)
    learning.set(xlabel="Likelihood step", ylabel="Validation loss, nats a token")

    scored = [json.loads(file.read_bytes()) for file in sorted(folder.rglob("test.scores.json"))]
    for name, title in _ARMS.items():
        trade.plot(*zip(*(_point(r, name) for r in scored), strict=True), "o", label=title)
    for report in scored:
        systems = {row["system"] for row in report["rows"]}
        if swept := sorted(name for name in systems if name.startswith("control-")):
            points = (_point(report, name) for name in ["control", *swept])
            trade.plot(*zip(*points, strict=True), ".-C0", label="At higher temperatures")
    trade.set(xlabel="Inverse Self-BLEU", ylabel="iBLEU")
    trade.legend(fontsize=8)
    for axes in (learning, trade):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(folder / "figure.png", dpi=110)


def _point(report: Report, name: str) -> list[float]:
    return [reports.score(report, (name, "mean"), m) for m in ("inverse_self_bleu", "ibleu")]
