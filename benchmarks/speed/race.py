"""Times rivals in turn, so that a change in the machine's speed reaches them all."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PEERS_PYTHON = str(ROOT / ".venv-peers/bin/python")
Run = Callable[[], dict[str, float]]  # Does some work, and counts it by unit.
Rates = list[dict[str, float]]  # For each round, each unit a second.
Row = dict[str, Any]


class PeerError(Exception):
    pass


@contextlib.contextmanager
def peer(
    script: str,
    python: str = PEERS_PYTHON,
    path: str = "",
    seconds: float = 3600,
    /,
    **settings: Any,
) -> Iterator[Run]:
    """A process that waits between runs, and is ended after `seconds` with all that it started.

    `path` is where it looks for modules first.
    """
    command = [python, str(ROOT / "benchmarks/peers" / script)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    paths = os.pathsep.join(filter(None, [path, os.environ.get("PYTHONPATH")]))
    env, questions = os.environ | {"PYTHONPATH": paths}, [json.dumps(settings) + "\n"]
    with subprocess.Popen(command, env=env, process_group=0, **pipes) as own:

        def end() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(own.pid, signal.SIGKILL)

        def run() -> dict[str, float]:
            assert own.stdin and own.stdout
            print(questions.pop() if questions else "", file=own.stdin, flush=True)
            if answer := own.stdout.readline():
                return json.loads(answer)
            late = time.monotonic() - start >= seconds
            raise PeerError(
                f"{script} " + (f"took over {seconds:.0f} s." if late else "failed: see its log.")
            )

        start, timer = time.monotonic(), threading.Timer(seconds, end)
        timer.start()
        try:
            yield run
            own.communicate()  # It ends by itself, and can clean up.
        finally:
            timer.cancel()
            end()


def race(rivals: Mapping[str, Run], rounds: int) -> dict[str, Rates]:
    """One more round comes first, in which they load and compile."""
    rates: dict[str, Rates] = {name: [] for name in rivals}
    for turn in range(rounds + 1):
        for name, run in rivals.items():
            time.sleep(0.3)  # The last rival's threads spin for a moment.
            start = time.perf_counter()
            done, seconds = run(), time.perf_counter() - start
            print(f"round {turn}, {name}: {seconds:.2f} s, {done}", file=sys.stderr)
            rates[name] += [{unit: count / seconds for unit, count in done.items()}] * (turn > 0)
    return rates


def median(rates: Rates, unit: str) -> float:
    return statistics.median(rate[unit] for rate in rates)


def compare(work: str, name: str, ours: Rates, theirs: Rates, unit: str) -> Row:
    ratios = [a[unit] / b[unit] for a, b in zip(ours, theirs, strict=True)]
    return {
        "work": work,
        "peer": name,
        "ratio": statistics.median(ratios),
        "spread": [min(ratios), max(ratios)],
        "unit": f"{unit}/s",
        "ours": median(ours, unit),
        "theirs": median(theirs, unit),
    }
