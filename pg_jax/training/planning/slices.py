"""TPU slices and sets of GPUs by name: their chips' published limits, and stand-in devices."""

import importlib.util
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from jax.experimental import topologies

from pg_jax.config import Config
from pg_jax.errors import UserError
from pg_jax.parallel import sharding


class Chip(NamedTuple):
    device_kind: str  # What the compiler takes it for.
    memory_bytes: float
    named_cores: int = 1  # The number in a slice's name counts this many for each chip.
    smallest: tuple[int, ...] = ()
    most_chips: int = 4096
    is_stand_in: bool = False  # We have no description of its own to give the compiler.


_TPUS = {
    "v4": Chip("TPU v4", 32 * 2**30, 2, (2, 2, 1), 4096),
    "v5e": Chip("TPU v5e", 16 * 2**30, 1, (2, 2), 256),
    "v5p": Chip("TPU v5", 95 * 2**30, 2, (2, 2, 1), 4096),
    "v6e": Chip("TPU v6", 32 * 2**30, 1, (2, 2), 256),
}
_GPU_SHARE = 0.75  # JAX takes this much of a GPU's memory, unless it is told otherwise.
_GPUS = {
    "a100": Chip("H100", _GPU_SHARE * 79 * 2**30, is_stand_in=True),
    "h100": Chip("H100", _GPU_SHARE * 79 * 2**30),
    "h200": Chip("H100", _GPU_SHARE * 139 * 2**30, is_stand_in=True),
}
# Autotuning needs a GPU to run on. Without it, products go to cuBLAS and sorts stay in XLA.
GPU_OPTIONS = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_enable_cub_radix_sort": False,
}


class Slice(NamedTuple):
    generation: str
    chip: Chip
    shape: tuple[int, ...]

    @property
    def topology(self) -> str:
        return f"{self.generation}:{'x'.join(map(str, self.shape))}"

    @property
    def is_gpu(self) -> bool:
        return self.generation in _GPUS

    @property
    def has_compiler(self) -> bool:
        packages = ["jax_cuda12_plugin", "jax_cuda13_plugin"] if self.is_gpu else ["libtpu"]
        return any(map(importlib.util.find_spec, packages))


def parse(name: str) -> Slice:
    match = re.fullmatch(r"(\w+)-(\d{1,6})", name.lower().replace("v5litepod", "v5e"))
    if not match or match[1] not in _TPUS | _GPUS:
        raise UserError(
            f"--topology is {name!r}; give one like v4-32, v5e-16, v5p-8 or v6e-16, "
            "or a number of GPUs, like a100-4, h100-8 or h200-1."
        )
    chip, shapes, count = (_TPUS | _GPUS)[match[1]], {}, int(match[2])
    if match[1] in _GPUS:
        if not 1 <= count <= chip.most_chips:
            raise UserError(f"--topology is {name!r}; give from 1 to {chip.most_chips} GPUs.")
        return Slice(match[1], chip, (count,))
    shape = chip.smallest
    while math.prod(shape) <= chip.most_chips:
        shapes[math.prod(shape) * chip.named_cores] = shape
        least, *others = sorted(shape)
        shape = tuple(sorted([2 * least, *others]))
    if count not in shapes:
        raise UserError(f"A {match[1]} slice to plan for has one of the sizes {list(shapes)}.")
    return Slice(match[1], chip, shapes[count])


def mesh(target: Slice, train: Config) -> Any:
    """Its devices run nothing."""
    chips = math.prod(target.shape)
    if not target.has_compiler:
        return sharding.abstract_mesh(train, chips)
    return sharding.make_mesh(train, _h100s(chips) if target.is_gpu else _tpus(target))


def _h100s(count: int) -> list[Any]:
    in_a_machine = count if count <= 8 else math.gcd(count, 8)
    topology = topologies.get_topology_desc(
        platform="cuda",
        target_config=Path(__file__).with_name("h100.txtpb").read_text(),
        topology=f"1x{count // in_a_machine}x{in_a_machine}",
    )
    return list(topology.devices)


def _tpus(tpu: Slice) -> list[Any]:
    # Without these, libtpu asks a metadata server which slice it is on.
    os.environ.update(
        TPU_SKIP_MDS_QUERY="1", TPU_ACCELERATOR_TYPE="v5litepod-4", TPU_WORKER_HOSTNAMES="localhost"
    )
    os.environ.update(ALLOW_MULTIPLE_LIBTPU_LOAD="1", TPU_LOG_DIR="disabled")
    # These chips have two cores, which JAX drives as one device.
    options = {"chip_config_name": "megacore"} if tpu.chip.named_cores == 2 else {}
    return list(topologies.get_topology_desc(tpu.topology, "tpu", **options).devices)
