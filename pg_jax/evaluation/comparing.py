"""Sets runs side by side: the keys in which they differ, and their figures over seeds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from pg_jax import storage
from pg_jax.config import flatten
from pg_jax.errors import UserError
from pg_jax.evaluation.tables import table
from pg_jax.saved.workdir import Workdir
from pg_jax.training import events

FORMAT_VERSION = 1
_LOGGED = "train/loss", "validation/loss", "validation/bleu", "validation/ibleu"


class Run(NamedTuple):
    path: str
    seed: int
    keys: dict[str, Any]  # All but the seed, and the step that it has reached.
    figures: dict[str, float]


def compare(paths: Sequence[str], reports: Sequence[str], choice: str) -> dict[str, Any]:
    """Runs that differ only in their seed make one group."""
    workdirs = {str(workdir.root): workdir for workdir in map(Workdir, paths)}
    if len(workdirs) < len(paths):
        raise UserError("A run is named twice, and would count as two seeds.")
    scores = defaultdict[str, dict[str, float]](dict)
    for report in reports:
        for root, own in _scores(report, choice, workdirs).items():
            if scores.setdefault(root, own) is not own:
                raise UserError(f"Two files of --scores have {root}. Give one for each run.")
    runs = [_run(p, w, scores[root]) for p, (root, w) in zip(paths, workdirs.items(), strict=True)]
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


def _run(path: str, workdir: Workdir, scores: dict[str, float]) -> Run:
    keys, logged = flatten(workdir.config()), events.last_scalars(workdir.events)
    figures = {tag: logged[tag] for tag in _LOGGED if tag in logged} | scores
    return Run(path, keys.pop("seed"), keys | {"step": workdir.newest_step()}, figures)


def _scores(path: str, choice: str, workdirs: dict[str, Workdir]) -> dict[str, dict[str, float]]:
    """A report's systems are named from the current folder, or from the report's own."""
    file, found = storage.path(path), {}
    try:
        rows = [row for row in json.loads(file.read_bytes())["rows"] if row["choice"] == choice]
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{path} is not what `evaluate --format=json` writes.") from None
    for row in rows:
        roots = (str(Workdir(place).root) for place in (file.parent / row["system"], row["system"]))
        if root := next((root for root in roots if root in workdirs), None):
            found[root] = row["scores"]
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
