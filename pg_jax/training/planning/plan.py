"""What each stage's train step needs of some chips, as their compiler counts it."""

import logging
import math
import re
from typing import Any

import jax
from etils import epath

from pg_jax import methods, storage
from pg_jax.config import Config, replace
from pg_jax.errors import UserError
from pg_jax.parallel import sharding
from pg_jax.pretrained import settings
from pg_jax.training import stand_ins, steps
from pg_jax.training.monitor import peak_tflops
from pg_jax.training.planning import hlo, roofline, slices

log = logging.getLogger(__name__)


def make(config: Config, name: str, programs: epath.Path | None = None) -> dict[str, Any]:
    """`fits` is None where only a compiler could tell. Compiled steps are saved in `programs`."""
    jax.config.update("jax_platforms", "cpu")  # A run may be using this machine's own chips.
    config, target = _as_on_an_accelerator(config), slices.parse(name)
    if programs and not target.has_compiler:
        raise UserError(f"--save-programs needs the compiler for {name}. Use launch/plan.sh.")
    config = sharding.with_rows_for(math.prod(target.shape), config)
    mesh = slices.mesh(target, config.train)
    method = methods.build(config, stand_ins.tokenizer(config))
    state = steps.state_shapes(method)
    shardings = sharding.state_shardings(state, mesh)
    state_bytes = sum(jax.tree.leaves(jax.tree.map(_bytes_on_a_chip, state, shardings)))
    key, votes = jax.eval_shape(jax.random.key, 0), jax.ShapeDtypeStruct((mesh.size,), bool)
    stages = []
    for stage in method.stages:
        batch = list(jax.tree.leaves(stage.largest_batch)[0].shape)
        stages.append({"name": stage.name, "steps": stage.steps, "batch": batch})
        if target.has_compiler:
            log.info(f"Compiling the {stage.name} step for {name}, which can take minutes.")
            step = steps.train_step(stage, mesh, shardings)
            lowered = step.lower(state, stage.largest_batch, key, votes)
            stages[-1] |= _compile(lowered, stage.name, target, programs)
    if target.has_compiler:
        fits: bool | None = all(stage["fits"] for stage in stages)
    else:
        fits = False if state_bytes > target.chip.memory_bytes else None
    return {
        "tpu": name,
        "topology": target.topology,
        "compiled_for": target.chip.device_kind if target.has_compiler else None,
        "stand_in": target.has_compiler and target.chip.is_stand_in,
        "chips": mesh.size,
        "capacity_bytes": target.chip.memory_bytes,
        "state_bytes": state_bytes,
        "parameters": method.count_parameters(),
        "sharding": config.train.sharding,
        "weight_axis": config.train.weight_axis,
        "fits": fits,
        "stages": stages,
    }


def _compile(
    lowered: Any, stage: str, target: slices.Slice, programs: epath.Path | None
) -> dict[str, Any]:
    try:
        compiled = lowered.compile(slices.GPU_OPTIONS if target.is_gpu else None)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return {"fits": False, "reason": re.sub(r"\s+", " ", str(error).partition("\n\n")[0])[:400]}
    text, memory = compiled.as_text(), compiled.memory_analysis()
    if programs:
        with storage.failures_reported(programs):
            programs.mkdir(parents=True, exist_ok=True)
            storage.write_whole(programs / f"{stage}.txt", text.encode())
    new_results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    parts = {
        "state_and_batch": memory.argument_size_in_bytes + new_results,
        "temporaries": memory.temp_size_in_bytes,
        "program": memory.generated_code_size_in_bytes,
    }
    return {
        "fits": sum(parts.values()) <= target.chip.memory_bytes,
        "memory_bytes": parts,
        "flops": roofline.flops(text) * math.prod(target.shape),
        "collectives": _collectives_by_kind(text),
        "bound_seconds": _bound(text, target),
    }


def _collectives_by_kind(program: str) -> dict[str, dict[str, int]]:
    totals: dict[str, dict[str, int]] = {}
    for kind, arrays, times in hlo.collectives(program):
        total = totals.setdefault(kind, {"count": 0, "bytes": 0})
        total["count"] += times
        total["bytes"] += times * hlo.size(arrays)
    return totals


def _bound(program: str, target: slices.Slice) -> float | None:
    if target.is_gpu:
        return None if target.chip.is_stand_in else roofline.seconds_on_an_h100(program)
    peak = peak_tflops(target.chip.device_kind)
    return peak and roofline.flops(program) / (peak * 1e12)


def _bytes_on_a_chip(array: jax.ShapeDtypeStruct, placement: Any) -> int:
    return math.prod(placement.shard_shape(array.shape)) * array.dtype.itemsize


def _as_on_an_accelerator(config: Config) -> Config:
    methods.validate(config)
    changes = {"decode.via": ""}  # Only the data could say which languages there are.
    if config.train.precision == "auto":
        changes["train.precision"] = "bfloat16"
    methods.validate(resolved := replace(settings.resolve(config, None), changes))
    return resolved
