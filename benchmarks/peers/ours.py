"""Our side of benchmarks/accelerator.py. All weights are random, so nothing is downloaded."""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from serving import serve
from speed import gan, lm
from speed.race import Run
from speed.training import RANDOM_BASE, Setup, Trainer, random_like, set_up

from pg_jax.data.store import Pairs
from pg_jax.decoding.generator import Decoding, Generator
from pg_jax.decoding.sampling import Sampling
from pg_jax.nn import quantization
from pg_jax.training.monitor import peak_tflops

_PAIRS = "sample:english"
# The share of one chip, where eight train lm:paper.
_ONE_CHIP = {
    "train.monolingual_steps": 0,
    "train.batch_tokens": 16_384,
    "train.row_multiple": 8,
}
_SMOLLM2 = {"model.blocks": "llama", "tokenizer.vocab_size": 49_152, "model.max_length": 8192}
_1_7B = {"model.layers": 24, "model.width": 2048, "model.heads": 32, "model.inner_width": 8192}
_360M = {"model.layers": 32, "model.width": 960, "model.heads": 15, "model.inner_width": 2560}
_END_SCALE = 4.0  # Of the end token's embedding, so that random weights sometimes choose it.
_TINY = {"model.layers": 1, "model.width": 60, "model.heads": 5, "model.inner_width": 64}
_TINY |= {"tokenizer.vocab_size": 1000, "train.batch_tokens": 1024}


def prepare(work: str, notes: str, tiny: bool, fused: bool = False) -> Run:
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}", file=sys.stderr)
    if jax.default_backend() == "cpu" and not tiny:
        sys.exit("JAX finds no accelerator. To rehearse on a CPU, add --tiny.")

    def note(**for_pytorch: Any) -> None:
        Path(notes).write_text(json.dumps(for_pytorch))

    if work == "gan":
        with set_up("mcwgan:tiny" if tiny else "mcwgan:paper", _PAIRS, gan.AS_THE_PEER) as setup:
            trainer = Trainer(setup, 8)
            note(**gan.for_the_peer(setup, trainer, f"{notes}.npz"))
            return trainer
    pretrained: dict[str, Any] = {"model.pretrained": RANDOM_BASE, **_SMOLLM2}
    half_a_row = 510  # The four markers make up the rest.
    overrides: dict[str, Any]
    generating = "lm:quickstart", pretrained | _360M | {"model.kv_heads": 5, "data.max_tokens": 31}
    name, overrides = {
        "sentences": ("lm:paper", _ONE_CHIP),
        "long-rows": ("lm:paper", _ONE_CHIP | {"model.max_length": 1024, "model.dropout": 0}),
        "lora": ("lm:lora", pretrained | _1_7B | {"train.batch_tokens": 8192}),
        "decoding": generating,
        "bulk": generating,
    }[work]
    overrides = {**overrides, "data.holdout": 0, "train.fused_attention": fused} | (
        _TINY if tiny else {}
    )
    with set_up(name, _PAIRS, overrides) as setup:
        if work == "decoding":
            return _decoding(setup, note, *((8, 4) if tiny else (512, 32)))
        if work == "bulk":
            return _bulk(setup, 24 if tiny else 4096)
        if work == "long-rows":
            setup = _with_full_rows(setup, half_a_row)
        note(**lm.for_the_peer(setup, steps=8))
        return _with_peak(Trainer(setup, 8))


def _with_full_rows(setup: Setup, half: int) -> Setup:
    """Random tokens, in llm.c's shape."""
    rows = setup.config.train.batch_tokens // (2 * half + 4)
    tokens_BxL = np.random.default_rng(0).integers(10, 300, (rows, 2 * half + 4), np.int32)
    side = tokens_BxL, np.full((rows, 1), half, np.int32), np.zeros((rows, 1), np.int32)
    return setup._replace(batch_at=lambda step: Pairs(*side, *side))


def _with_peak(trainer: Trainer) -> Run:
    """Adds the seconds that the work takes at the peak rate. Their share of the time is the MFU."""

    def run() -> dict[str, float]:
        done, peak = trainer(), peak_tflops(jax.devices()[0].device_kind)
        return done | ({"busy_seconds": done["flops"] / (1e12 * peak)} if peak else {})

    return run


def _decoding(setup: Setup, note: Any, count: int, steps: int) -> Run:
    """One sample for each prompt, all in one batch. Random weights hardly ever end one early."""
    sources = np.random.default_rng(0).integers(10, 300, (count, steps // 2)).tolist()
    opening, turn = setup.tokenizer.opening("en"), setup.tokenizer.turn("en")
    prompts = [opening + ids + turn for ids in sources]
    note(sizes=lm.sizes_of(setup), prompts=prompts, steps=steps, top_k=20, temperature=0.6)
    return _sampling(setup, _weights(setup), sources, steps, batch_size=count)


def _bulk(setup: Setup, count: int) -> Run:
    """Prompts and outputs differ in length, so the batch is refilled as its places end."""
    random, most = np.random.default_rng(0), setup.config.data.max_tokens
    sources = [random.integers(10, 300, n).tolist() for n in random.integers(5, most, count)]
    return _sampling(setup, _weights(setup, _END_SCALE), sources, most + 1, count // 4)


def _weights(setup: Setup, end_scale: float = 1.0) -> Any:
    def in_bfloat16(path: Any, array: jax.Array) -> Any:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if name == "token_embedding":
            array = array.at[setup.tokenizer.eos].multiply(end_scale)
        is_matrix = quantization.is_among(name, setup.method.quantized_weights)
        return quantization.quantize(array, "bfloat16") if is_matrix else array

    return jax.tree.map_with_path(in_bfloat16, random_like(setup.method.state_shapes.params))


def _sampling(setup: Setup, params: Any, sources: list[Any], steps: int, batch_size: int) -> Run:
    generator = Generator(setup.method, setup.tokenizer, steps - 1, shrinks=False)
    how = Decoding(("en", "en"), Sampling(0.6, top_k=20), beams=0, batch_size=batch_size)

    def run() -> dict[str, float]:
        drawn = generator.draw(params, sources, range(len(sources)), [], how)
        return {"tokens": sum(len(draw.ids) + draw.finished for (draw,) in drawn)}

    return run


if __name__ == "__main__":
    serve(prepare)
