"""Sets runs side by side: the keys in which they differ, and their figures over seeds."""

import fnmatch
import json
import logging
import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from pg_jax import storage
from pg_jax.config import flatten
from pg_jax.errors import UserError
from pg_jax.evaluation.tables import table
from pg_jax.saved.workdir import Workdir
from pg_jax.training import tensorboard

FORMAT_VERSION = 1
_LOGGED = "train/loss", "validation/loss", "validation/bleu", "validation/ibleu"
# A run's weights do not depend on what these keys used to be.
_NO_HISTORY = ("decode.*", "data.*", "model.pretrained", "train.*_every", "train.keep_checkpoints")

log = logging.getLogger(__name__)


class Run(NamedTuple):
    path: str
    seed: int
    keys: dict[str, Any]  # Without the seed, but with earlier values and the step reached.
    figures: dict[str, float]


def compare(paths: Sequence[str], reports: Sequence[str], choice: str) -> dict[str, Any]:
    """Runs that differ only in their seed make one group."""
    workdirs: dict[str, str] = {}  # The first name of each place.
    for path in paths:
        if (root := _place(path)) in workdirs:
            log.info(f"{path} is the same run as {workdirs[root]}, and is counted once.")
        workdirs.setdefault(root, path)
    scores = defaultdict[str, dict[str, float]](dict)
    for report in reports:
        for root, own in _scores(report, choice, workdirs).items():
            if scores.setdefault(root, own) is not own:
                raise UserError(f"Two files of --scores have {root}. Give one for each run.")
    runs = [_run(path, scores[root]) for root, path in workdirs.items()]
    names = dict.fromkeys(name for run in runs for name in run.keys)
    differing = [n for n in names if any(run.keys.get(n) != runs[0].keys.get(n) for run in runs)]
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps({name: run.keys.get(name) for name in differing})].append(run)
    found = [_group(json.loads(keys), own) for keys, own in groups.items()]
    return {"format_version": FORMAT_VERSION, "groups": found}


def as_text(comparison: dict[str, Any], markdown: bool) -> str:
    """A column for each group, as runs of two methods differ in more keys than fit a line."""
    groups = comparison["groups"]
    rows = [
        ["Run", *(group["runs"][0] for group in groups)],
        ["Seeds", *(",".join(map(str, group["seeds"])) for group in groups)],
    ]
    for name in groups[0]["keys"]:
        values = (group["keys"][name] for group in groups)
        rows.append([name, *("-" if value is None else json.dumps(value) for value in values)])
    for name in dict.fromkeys(name for group in groups for name in group["figures"]):
        rows.append([name, *(_cell(group, name) for group in groups)])
    return table(rows, markdown)


def _place(path: str | os.PathLike[str]) -> str:
    root = storage.path(path)
    return str(root) if storage.is_remote(root) else os.path.realpath(root)


def _run(path: str, scores: dict[str, float]) -> Run:
    workdir = Workdir(path)
    keys, logged = flatten(workdir.config()), tensorboard.last_scalars(workdir.events)
    for earlier in workdir.earlier_values():
        if not any(fnmatch.fnmatch(earlier["key"], pattern) for pattern in _NO_HISTORY):
            keys[f"{earlier['key']} until step {earlier['until']}"] = earlier["value"]
    figures = {tag: logged[tag] for tag in _LOGGED if tag in logged} | scores
    return Run(path, keys.pop("seed"), keys | {"step": workdir.newest_step()}, figures)


def _scores(path: str, choice: str, workdirs: dict[str, str]) -> dict[str, dict[str, float]]:
    """A report's systems are named from the current folder, or from the report's own."""
    file, found = storage.path(path), {}
    try:
        rows = {
            row["system"]: {name: float(value) for name, value in row["scores"].items()}
            for row in storage.read_json(file)["rows"]
            if row["choice"] == choice
        }
        places = {system: [_place(file.parent / system), _place(system)] for system in rows}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise UserError(f"{path} is not what `evaluate --format=json` writes.") from None
    for system, scores in rows.items():
        if root := next((root for root in places[system] if root in workdirs), None):
            found[root] = scores
    if not found:
        raise UserError(f"{path} has no row {choice!r} for any of these runs.")
    return found


def _group(keys: dict[str, Any], runs: list[Run]) -> dict[str, Any]:
    figures = {}
    for name in dict.fromkeys(name for run in runs for name in run.figures):
        values = [run.figures[name] for run in runs if name in run.figures]
        spread = statistics.stdev(values) if len(values) > 1 else None
        figures[name] = {"mean": statistics.fmean(values), "spread": spread, "values": values}
    seeds = [run.seed for run in runs]
    return {"runs": [run.path for run in runs], "seeds": seeds, "keys": keys, "figures": figures}


def _cell(group: dict[str, Any], name: str) -> str:
    if not (figure := group["figures"].get(name)):
        return "-"
    spread = "" if figure["spread"] is None else f" ±{figure['spread']:.3f}"
    count = len(figure["values"])
    return f"{figure['mean']:.3f}{spread}" + f" (of {count})" * (count < len(group["runs"]))
