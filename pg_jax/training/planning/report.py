"""A plan as text."""

from typing import Any

_REMEDY = (
    "To use less memory, try --config.train.remat=true, --config.train.sharding=fully_sharded, "
    "a higher config.train.accumulate or more chips."
)
_ESTIMATE = "This is an estimate from the traced step. A compiler may need up to twice the memory."


def as_text(plan: dict[str, Any]) -> str:
    layout = f"weight axis {plan['weight_axis']}" if plan["weight_axis"] else plan["sharding"]
    lines = [
        f"{plan['tpu']}: {plan['chips']} chips ({plan['topology']}), "
        f"{plan['parameters']:,} parameters, {layout}"
    ]
    for stage in plan["stages"]:
        rows, width = stage["batch"]
        lines += ["", f"{stage['name']}: {stage['steps']:,} steps, {rows} rows of {width} tokens"]
        lines += [f"  {name:13}{text}" for name, text in _facts(stage, plan["capacity_bytes"])]
    lines += ["", _ESTIMATE] if plan["estimate"] else [""]
    return "\n".join([*lines, "It fits." if plan["fits"] else f"It does not fit. {_REMEDY}"])


def _facts(stage: dict[str, Any], capacity: float) -> list[tuple[str, str]]:
    if "reason" in stage:
        return [("memory", stage["reason"])]
    memory, bounds = stage["memory_bytes"], stage["least_seconds"]
    used, least = sum(memory.values()), max(bounds.values())
    parts = ", ".join(f"{name.replace('_', ' ')} {n / 2**30:.2f}" for name, n in memory.items())
    limits = ", ".join(f"{name} {1e3 * seconds:.2f}" for name, seconds in bounds.items())
    return [
        ("memory", f"{used / 2**30:.2f} of {capacity / 2**30:.0f} GiB a chip ({parts})"),
        ("FLOPs", f"{stage['flops']:.3g} a step, over all chips"),
        *(
            ("collective", f"{c['count']} x {kind}, {c['bytes_sent'] / 2**20:,.1f} MiB sent a chip")
            for kind, c in (stage["collectives"] or {}).items()
        ),
        ("step time", f"at least {1e3 * least:.2f} ms ({limits})"),
        ("stage time", f"at least {least * stage['steps'] / 60:,.1f} min"),
    ]
