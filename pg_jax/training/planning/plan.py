"""What each stage's train step needs of a slice: memory, arithmetic, traffic and time."""

import json
import logging
import re
from typing import Any

import jax
from jax.sharding import Mesh

from pg_jax import methods
from pg_jax.config import Config, split_list
from pg_jax.parallel import sharding
from pg_jax.saved.pretrained import settings
from pg_jax.text.tokenizers import Words
from pg_jax.training import steps
from pg_jax.training.monitor import peak_tflops
from pg_jax.training.planning import hlo, slices

log = logging.getLogger(__name__)


def make(config: Config, name: str) -> dict[str, Any]:
    tpu = slices.parse(name)
    config = _as_on_a_tpu(config)
    mesh = sharding.make_mesh(config.train, slices.devices(tpu))
    method = methods.build(config, _stand_in_tokenizer(config))
    state = jax.eval_shape(method.init, jax.random.key(0))
    shardings = sharding.state_shardings(state, mesh)
    # Samples and warm starts gather the weights, between steps.
    gathered = 4 * method.count_parameters() * (config.train.sharding == "fully_sharded")
    stages = []
    for stage in method.stages:
        log.info(f"Compiling the {stage.name} step for {tpu.topology}, which can take minutes.")
        lowered = steps.train_step(stage, mesh, shardings).lower(
            state,
            stage.largest_batch,
            jax.eval_shape(jax.random.key, 0),
            jax.ShapeDtypeStruct((mesh.size,), bool),
        )
        batch = list(jax.tree.leaves(stage.largest_batch)[0].shape)
        needs = _needs(lowered, tpu.chip, mesh, gathered)
        stages.append({"name": stage.name, "steps": stage.steps, "batch": batch, **needs})
    return {
        "tpu": name,
        "topology": tpu.topology,
        "chips": mesh.size,
        "capacity_bytes": tpu.chip.memory_bytes,
        "parameters": method.count_parameters(),
        "sharding": config.train.sharding,
        "fits": all(stage["fits"] for stage in stages),
        "stages": stages,
    }


def _needs(lowered: Any, chip: slices.Chip, mesh: Mesh, gathered: int) -> dict[str, Any]:
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return {"fits": False, "reason": re.sub(r"\s+", " ", str(error).partition("\n\n")[0])[:400]}
    memory, work = compiled.memory_analysis(), hlo.count(compiled.as_text(), mesh.size)
    inputs, outputs = memory.argument_size_in_bytes, memory.output_size_in_bytes
    parts = {
        "state_and_batch": inputs + outputs - memory.alias_size_in_bytes,
        "temporaries": max(memory.temp_size_in_bytes, gathered),
        "program": memory.generated_code_size_in_bytes,
    }
    peak = peak_tflops(mesh.devices.flat[0].device_kind)
    assert peak
    sent = sum(kind["bytes_sent"] for kind in work.collectives.values())
    return {
        "fits": sum(parts.values()) <= chip.memory_bytes,
        "memory_bytes": parts,
        "flops": work.flops * mesh.size,
        "collectives": work.collectives,
        "least_seconds": {
            "compute": work.flops / (peak * 1e12),
            "memory": (inputs + outputs) / chip.memory_bytes_per_second,
            "links": sent / chip.link_bytes_per_second,
        },
    }


def _as_on_a_tpu(config: Config) -> Config:
    methods.validate(config)
    thawed = settings.resolve(config, None).as_configdict()
    if thawed.train.precision == "auto":
        thawed.train.precision = "bfloat16"
    thawed.decode.via = ""  # Only the data could say which languages there are.
    methods.validate(resolved := Config(thawed))
    return resolved


def _stand_in_tokenizer(config: Config) -> Words:
    """Only its size matters, so no data is read."""
    languages = split_list(config.data.languages) or [config.data.default_language]
    markers = Words(json.dumps({"languages": languages, "words": []}).encode()).vocab_size
    words = list(map(str, range(config.tokenizer.vocab_size - markers)))
    return Words(json.dumps({"languages": languages, "words": words}).encode())
