"""What each stage's train step needs of some chips: memory, arithmetic, traffic and time."""

import logging
import re
from typing import Any, NamedTuple

import jax

from pg_jax import methods
from pg_jax.config import Config, replace
from pg_jax.method import Stage, State
from pg_jax.parallel import sharding
from pg_jax.saved.pretrained import settings
from pg_jax.training import stand_ins, steps
from pg_jax.training.monitor import peak_tflops
from pg_jax.training.planning import estimate, hlo, slices

log = logging.getLogger(__name__)


class _Needs(NamedTuple):
    """Of one chip, for one step."""

    memory_bytes: dict[str, int]
    bytes_moved: int  # The arguments and the results.
    flops: int
    collectives: dict[str, dict[str, int]] | None  # Only a compiler decides them.


def make(config: Config, name: str) -> dict[str, Any]:
    jax.config.update("jax_platforms", "cpu")  # A run may be using this machine's own chips.
    target, config = slices.parse(name), _as_on_an_accelerator(config)
    mesh, chip = slices.mesh(target, config.train), target.chip
    method = methods.build(config, stand_ins.tokenizer(config))
    state = method.state_shapes
    shardings = sharding.state_shardings(state, mesh)
    stages = []
    for stage in method.stages:
        if target.has_compiler:
            log.info(f"Compiling the {stage.name} step for {name}, which can take minutes.")
            facts = _compile(stage, state, mesh, shardings, chip)
        else:
            facts = _judged(_estimate(config, stage, state, mesh, shardings), chip, mesh)
        batch = list(jax.tree.leaves(stage.largest_batch)[0].shape)
        stages.append({"name": stage.name, "steps": stage.steps, "batch": batch, **facts})
    return {
        "tpu": name,
        "topology": target.topology,
        "estimate": not target.has_compiler,
        "chips": mesh.size,
        "capacity_bytes": chip.memory_bytes,
        "parameters": method.count_parameters(),
        "sharding": config.train.sharding,
        "weight_axis": config.train.weight_axis,
        "fits": all(stage["fits"] for stage in stages),
        "stages": stages,
    }


def _compile(
    stage: Stage, state: State, mesh: Any, shardings: State, chip: slices.Chip
) -> dict[str, Any]:
    key, votes = jax.eval_shape(jax.random.key, 0), jax.ShapeDtypeStruct((mesh.size,), bool)
    lowered = steps.train_step(stage, mesh, shardings).lower(state, stage.largest_batch, key, votes)
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return {"fits": False, "reason": re.sub(r"\s+", " ", str(error).partition("\n\n")[0])[:400]}
    memory, work = compiled.memory_analysis(), hlo.count(compiled.as_text(), mesh.size)
    moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
    parts = {
        "state_and_batch": moved - memory.alias_size_in_bytes,
        "temporaries": memory.temp_size_in_bytes,
        "program": memory.generated_code_size_in_bytes,
    }
    return _judged(_Needs(parts, moved, work.flops, work.collectives), chip, mesh)


def _estimate(config: Config, stage: Stage, state: State, mesh: Any, shardings: State) -> _Needs:
    """Traces the step on one chip's rows, which gives the sizes of that chip's activations."""
    rows = sharding.by_row(mesh)
    batch = jax.tree.map(lambda array: _shard(array, rows), stage.largest_batch)
    (row_multiple,) = rows.shard_shape((config.train.row_multiple,))
    own_config = replace(config, {"train.row_multiple": row_multiple})
    own_stages = methods.build(own_config, stand_ins.tokenizer(config)).stages
    step = next(own.step for own in own_stages if own.name == stage.name)
    traced = jax.make_jaxpr(step)(state, batch, jax.eval_shape(jax.random.key, 0))
    shards = jax.tree.map(_shard, state, shardings)
    # Gradients and updates have their weight's shape, or its transpose, and are split as it is.
    parts_by_shape = {
        tuple(sorted(whole.shape)): whole.size // shard.size
        for whole, shard in zip(jax.tree.leaves(state), jax.tree.leaves(shards), strict=True)
        if shard.size < whole.size
    }

    def bytes_on_a_chip(array: Any) -> int:
        return estimate.whole_bytes(array) // parts_by_shape.get(tuple(sorted(array.shape)), 1)

    flops, temporaries = estimate.of_step(traced.jaxpr, bytes_on_a_chip)
    held = sum(map(estimate.whole_bytes, jax.tree.leaves((shards, batch))))
    return _Needs({"state_and_batch": held, "temporaries": temporaries}, held, flops, None)


def _judged(needs: _Needs, chip: slices.Chip, mesh: Any) -> dict[str, Any]:
    peak = peak_tflops(chip.device_kind)
    assert peak
    seconds = {
        "compute": needs.flops / (peak * 1e12),
        "memory": needs.bytes_moved / chip.memory_bytes_per_second,
    }
    if needs.collectives is not None:
        sent = sum(kind["bytes_sent"] for kind in needs.collectives.values())
        seconds["links"] = sent / chip.link_bytes_per_second
    return {
        "fits": sum(needs.memory_bytes.values()) <= chip.memory_bytes,
        "memory_bytes": needs.memory_bytes,
        "flops": needs.flops * mesh.size,
        "collectives": needs.collectives,
        "least_seconds": seconds,
    }


def _shard(array: jax.ShapeDtypeStruct, placement: Any) -> jax.ShapeDtypeStruct:
    return array.update(shape=placement.shard_shape(array.shape))


def _as_on_an_accelerator(config: Config) -> Config:
    methods.validate(config)
    thawed = settings.resolve(config, None).as_configdict()
    if thawed.train.precision == "auto":
        thawed.train.precision = "bfloat16"
    thawed.decode.via = ""  # Only the data could say which languages there are.
    methods.validate(resolved := Config(thawed))
    return resolved
