"""Writes blind, shuffled sheets, and the key that says whose each output is."""

import json
import random
from collections.abc import Sequence

from etils import epath

from pg_jax.errors import UserError
from pg_jax.evaluation import spreadsheets
from pg_jax.evaluation.systems import Case, System

FORMAT_VERSION = 1
ASPECTS = ("relevance", "fluency")
KEY, SHEETS = "key.json", "sheets"
MAX_RATERS = 100


def export(
    cases: Sequence[Case],
    systems: Sequence[System],
    folder: epath.Path,
    raters: int,
    raters_each: int,
    scale: int,
    count: int,
    seed: int,
) -> int:
    """Writes sheets of each system's first samples, and returns how many inputs were drawn."""
    if not 1 <= raters <= MAX_RATERS:
        raise UserError(f"--raters is {raters}, but must be from 1 to {MAX_RATERS}.")
    if not 1 <= raters_each <= raters:
        raise UserError(f"--raters-each is {raters_each}, but must be from 1 to --raters={raters}.")
    if count < 1:
        raise UserError(f"--count is {count}, but must be 1 or more.")
    rng = random.Random(seed)
    chosen = rng.sample(range(len(cases)), min(count, len(cases)))
    # Random, so that a row's id tells nothing, and a sheet of another export is noticed.
    shown = [(s.name, cases[i], s.samples[i][0]) for s in systems for i in chosen]
    salted = random.Random(ascii((seed, scale, raters, raters_each, shown)))
    ids = iter(salted.sample(range(10**8), len(chosen) * len(systems) * raters_each))
    header = ["id", "input", "output", *(f"{aspect} (1-{scale})" for aspect in ASPECTS)]
    sheets: list[list[list[list[str]]]] = [[] for _ in range(raters)]
    key = {}
    for turn, index in enumerate(chosen):
        for rater in ((turn + step) % raters for step in range(raters_each)):
            rows = []
            for system in rng.sample(systems, len(systems)):
                name = f"r{next(ids):08}"
                key[name] = {"rater": rater + 1, "line": index + 1, "system": system.name}
                rows.append([name, cases[index].source, system.samples[index][0], "", ""])
            sheets[rater].append(rows)

    record = {"format_version": FORMAT_VERSION, "scale": scale, "rows": key}
    record["systems"] = [system.name for system in systems]
    (folder / SHEETS).mkdir()
    (folder / KEY).write_text(json.dumps(record, indent=1))
    for rater, groups in enumerate(sheets, 1):
        shuffled = [row for rows in rng.sample(groups, len(groups)) for row in rows]
        spreadsheets.write(folder / SHEETS / f"rater-{rater}.csv", [header, *shuffled])
    return len(chosen)
