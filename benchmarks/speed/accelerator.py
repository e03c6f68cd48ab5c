"""The language model on an accelerator, against published rates and the chip's peak."""

import time
from collections.abc import Iterator

import jax
import numpy as np

from pg_jax.data.store import Pairs
from pg_jax.training.monitor import peak_tflops
from speed.lm import products
from speed.race import Rates, Row, Run, compare, race
from speed.training import Trainer, set_up

LEFT_OUT = "Left out: tf.data's prefetching and checkpoints, so this needs no TensorFlow or Orbax."
_STEPS = 8
_LLM_C = 470_000  # Tokens/s of GPT-2 124M on one H100.
_ONE_DEVICE = {"train.monolingual_steps": 0, "train.row_multiple": 8, "train.batch_tokens": 32_768}


def long_rows(name: str, pairs: str, rounds: int, tiny: bool) -> Iterator[Row]:
    """Random tokens, in llm.c's shape: no padding and no dropout."""
    rows, length = (8, 64) if tiny else (32, 1024)
    side = (length - 4) // 2  # The rest are markers.
    tokens_BxL = np.random.default_rng(0).integers(10, 300, (rows, 2 * side), np.int32)
    batch = Pairs(*2 * (tokens_BxL, np.full(rows, side, np.int32), np.zeros(rows, np.int32)))
    shape = {"model.max_length": length, "data.max_tokens": side, "model.dropout": 0}
    for fused in (False, True):
        parts = 1 if fused else 4  # Plain attention stores its scores, which would not fit.
        kind = {
            "train.fused_attention": fused,
            "train.accumulate": parts,
            "model.visible_source": False,
        }
        with set_up(name, pairs, _ONE_DEVICE | shape | kind) as setup:
            ours = _alone(Trainer(setup._replace(batch_at=lambda _: batch), _STEPS), rounds)
        work = f"training {name} at {length:,} tokens, {'fused' if fused else 'plain'} attention"
        published: Rates = [{"tokens": _LLM_C * jax.device_count()}] * rounds
        yield compare(work, "llm.c on an H100, as published", ours, published, "tokens", 1)


def sentences(name: str, pairs: str, rounds: int, tiny: bool) -> Iterator[Row]:
    with set_up(
        name, pairs, _ONE_DEVICE | {"train.batch_tokens": 512} if tiny else _ONE_DEVICE
    ) as setup:
        ours, start = _alone(Trainer(setup, _STEPS), rounds), time.perf_counter()
        for step in range(_STEPS):
            setup.batch_at(step)
        fed = [{"steps": _STEPS / (time.perf_counter() - start)}] * rounds
    work = f"training {name} on sentences"
    if peak := peak_tflops(jax.devices()[0].device_kind):
        most = [{"flops": 1e12 * peak * jax.device_count()}] * rounds
        yield compare(work, "the chips' peak", ours, most, "flops", 0.4)
    else:
        yield compare(work, "float32 matmul rate", ours, _alone(products(), rounds), "flops", 0.4)
    # A ratio of 50 means that making a batch takes 2% of a step, even with no prefetching.
    yield compare("making batches", work, fed, ours, "steps", 50)


def _alone(run: Run, rounds: int) -> Rates:
    return race({"ours": run}, rounds)["ours"]
