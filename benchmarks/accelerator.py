"""Times pg-jax and PyTorch on one accelerator, in under 8 minutes. It installs nothing.

Each row has a process of its own, and only one runs at a time. A row is added to FILE, as a line of
JSON, as soon as it is known. One that fails or runs out of time is written with its error.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from speed.race import PEERS_PYTHON, ROOT, PeerError, Row, Run, peer, race

WORKS = {  # Each one's unit, and its PyTorch script.
    "sentences": ("tokens", "torch_lm.py"),
    "long-rows": ("tokens", "torch_lm.py"),
    "lora": ("tokens", "torch_lm.py"),
    "gan": ("examples", "torch_gan.py"),
    "decoding": ("tokens", "torch_generate.py"),
    "bulk": ("tokens", ""),
}
_COMPILED, _EAGER = {"bfloat16": True, "compiled": True}, {"bfloat16": True}
# The rows that matter most come first, so that too little time costs the least.
SYSTEMS: list[tuple[str, tuple[str, ...], dict[str, Any]]] = [
    ("pg-jax", ("sentences",), {}),
    ("PyTorch, compiled", ("sentences",), _COMPILED),
    ("pg-jax", ("long-rows", "lora", "gan", "decoding", "bulk"), {}),
    ("PyTorch, bfloat16", ("gan", "decoding"), _EAGER),
    ("PyTorch, compiled", ("lora", "long-rows"), _COMPILED),
    ("pg-jax, fused attention", ("long-rows", "sentences"), {"fused": True}),
    ("PyTorch, float32", ("gan",), {"bfloat16": False}),
    ("PyTorch, bfloat16", ("sentences", "long-rows", "lora"), _EAGER),
]
_MOST_SECONDS_A_ROW = 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="for the rows; new ones are appended")
    parser.add_argument("--only", action="append", choices=WORKS, help="may be repeated")
    parser.add_argument("--seconds", type=float, default=460, help="for all rows (%(default)s)")
    parser.add_argument("--tiny", action="store_true", help="toy sizes, to rehearse on a CPU")
    flags = parser.parse_args()
    deadline, rows = time.monotonic() + flags.seconds, []
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(CUDA_VISIBLE_DEVICES=first_gpu, HF_HUB_OFFLINE="1")
    with tempfile.TemporaryDirectory() as folder:
        for system, works, options in SYSTEMS:
            for work in (work for work in works if work in (flags.only or WORKS)):
                seconds = min(deadline - time.monotonic(), _MOST_SECONDS_A_ROW)
                row = {"work": work, "system": system}
                try:
                    row |= _measure(work, system, options, Path(folder, work), flags.tiny, seconds)
                except (PeerError, OSError) as error:
                    row["error"] = str(error)
                with flags.file.open("a") as file:
                    print(json.dumps(row), file=file)
                print(_as_text(row), flush=True)
                rows.append(row)
    print(*_comparisons(rows), sep="\n")
    sys.exit(any("error" in row for row in rows))


def _measure(
    work: str, system: str, options: dict[str, Any], notes: Path, tiny: bool, seconds: float
) -> Row:
    """Our side writes the sizes and batches to `notes`, from which PyTorch's side takes them."""
    unit, script = WORKS[work]
    if seconds < 5:
        raise PeerError("No time was left. Run it by itself, with --only.")
    if system.startswith("pg-jax"):
        script, python = "ours.py", sys.executable
        options = options | {"work": work, "notes": str(notes), "tiny": tiny}
    else:
        python = sys.executable if importlib.util.find_spec("torch") else PEERS_PYTHON
        options = json.loads(notes.read_text()) | options
    start, path = time.monotonic(), f"{ROOT}{os.pathsep}{ROOT / 'benchmarks'}"
    run: Run
    with peer(script, python, path, seconds, **options) as run:
        rates = race({system: run}, rounds=3)[system]
    row: Row = {"unit": f"{unit}/s", "rate": statistics.median(rate[unit] for rate in rates)}
    if "busy_seconds" in rates[0]:  # Those that the chip would need at its peak rate.
        row["mfu"] = statistics.median(rate["busy_seconds"] for rate in rates)
    return row | {"rounds": [rate[unit] for rate in rates], "seconds": time.monotonic() - start}


def _as_text(row: Row) -> str:
    found = row.get("error") or f"{row['rate']:,.0f} {row['unit']}"
    mfu = f", {row['mfu']:.1%} MFU" if "mfu" in row else ""
    return f"{row['work']}: {row['system']}: {found}{mfu}"


def _comparisons(rows: list[Row]) -> list[str]:
    lines, timed = [], sorted((row for row in rows if "rate" in row), key=lambda row: row["rate"])
    best = {row["work"]: row for row in timed if row["system"].startswith("PyTorch")}
    for ours in timed:
        if ours["system"] == "pg-jax" and (theirs := best.get(ours["work"])):
            ratio = ours["rate"] / theirs["rate"]
            lines.append(f"{ours['work']}: {ratio:.2f} times the best peer ({theirs['system']})")
    return lines


if __name__ == "__main__":
    main()
