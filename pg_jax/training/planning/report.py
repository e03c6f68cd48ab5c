"""A plan as text."""

from typing import Any

# launch/cloud_tpu/checks.py looks for the first words of a refusal.
_VERDICTS = {
    True: "It fits. Evaluation and decoding are not counted.",
    False: "It does not fit. To use less memory, try --config.train.remat=true, "
    "--config.train.sharding=fully_sharded, a higher config.train.accumulate or more chips.",
    None: "Only the chips' compiler can count what a step needs beside the state, and it is not "
    "installed. launch/plan.sh installs it, on Linux.",
}


def as_text(plan: dict[str, Any]) -> str:
    layout = f"weight axis {plan['weight_axis']}" if plan["weight_axis"] else plan["sharding"]
    capacity = f"of {plan['capacity_bytes'] / 2**30:.0f} GiB a chip"
    lines = [
        f"{plan['tpu']}: {plan['chips']} chips ({plan['topology']}), "
        f"{plan['parameters']:,} parameters, {layout}",
        f"The weights and the optimiser's state take {plan['state_bytes'] / 2**30:.2f} {capacity}.",
    ]
    if plan["stand_in"]:
        lines.append(f"The program for an {plan['compiled_for']} stands in for this GPU's own.")
    for stage in plan["stages"]:
        rows, width = stage["batch"]
        lines += ["", f"{stage['name']}: {stage['steps']:,} steps, {rows} rows of {width} tokens"]
        if plan["compiled_for"]:
            lines += [f"  {name:13}{text}" for name, text in _facts(stage, capacity)]
    return "\n".join([*lines, "", _VERDICTS[plan["fits"]]])


def _facts(stage: dict[str, Any], capacity: str) -> list[tuple[str, str]]:
    if "reason" in stage:
        return [("memory", stage["reason"])]
    memory = stage["memory_bytes"]
    parts = ", ".join(f"{name.replace('_', ' ')} {n / 2**30:.2f}" for name, n in memory.items())
    facts = [
        ("memory", f"{sum(memory.values()) / 2**30:.2f} {capacity} ({parts})"),
        ("FLOPs", f"{stage['flops']:.3g} a step, over all chips"),
    ]
    for kind, total in stage["collectives"].items():
        facts.append(("collective", f"{total['count']} x {kind}, {total['bytes'] / 1e6:,.1f} MB"))
    if seconds := stage["bound_seconds"]:
        times = f"{1e3 * seconds:.2f} ms a step, {seconds * stage['steps'] / 60:,.1f} min in all"
        facts.append(("bound", f"{times}: a lower bound, not a speed"))
    return facts
