"""Sets `plan`'s estimate for one chip beside the peak memory of real steps on this CPU. For Linux.

python benchmarks/plan_memory.py lm:small train.batch_tokens=16384
"""

import argparse
import ctypes
import re
from pathlib import Path

import jax

from pg_jax import config, methods
from pg_jax.training import stand_ins
from pg_jax.training.planning import plan


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, default=3)
    flags = parser.parse_args()
    overrides = dict(override.split("=") for override in flags.overrides)
    settings = config.load(flags.config, {"train.precision": "float32"} | overrides)
    method, key = methods.build(settings, stand_ins.tokenizer(settings)), jax.random.key(0)
    stage = method.stages[-1]
    batch = stand_ins.random_batch(stage.largest_batch, settings)
    init = jax.jit(method.init).lower(key).compile()
    step = jax.jit(stage.step, donate_argnums=0).lower(method.state_shapes, batch, key).compile()
    # The baseline holds the libraries and the programs. The compiler's own peak is forgotten.
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    baseline, state = resident_bytes("VmRSS"), init(key)
    for _ in range(flags.steps):
        state, _ = jax.block_until_ready(step(state, batch, key))
    measured = resident_bytes("VmHWM") - baseline
    estimated = sum(plan.make(settings, "h100-1")["stages"][-1]["memory_bytes"].values())
    compiled = step.memory_analysis()
    assert compiled
    counted = compiled.argument_size_in_bytes + compiled.temp_size_in_bytes
    print(f"the CPU's compiler counts {counted / 2**20:,.0f} MiB")
    print(
        f"estimated {estimated / 2**20:,.0f} MiB, measured {measured / 2**20:,.0f} MiB "
        f"over a baseline of {baseline / 2**20:,.0f}; ratio {estimated / measured:.2f}"
    )


if __name__ == "__main__":
    main()
