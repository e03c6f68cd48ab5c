"""Training the language model, against PyTorch and plain matrix products."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.data.store import Pairs
from pg_jax.nn.precision import use_bfloat16
from speed.race import Row, Run, compare, median, peer, race
from speed.training import Setup, Trainer, set_up


def measure(
    name: str, pairs: str, rounds: int, steps: int, precision: str, lora_rank: int = 0
) -> Iterator[Row]:
    """With a `lora_rank`, the peer is PEFT."""
    # Where the processor has no fast bfloat16, PyTorch takes minutes for a step in it.
    types = [False, True] if use_bfloat16(precision) else [False]
    ways = {
        ("bfloat16" if bfloat16 else "float32") + ", compiled" * compiled: (bfloat16, compiled)
        for bfloat16, compiled in itertools.product(types, [False, True])
    }
    with (
        set_up(name, pairs, {"model.lora_rank": lora_rank, "train.precision": precision}) as setup,
        contextlib.ExitStack() as running,
    ):
        same = for_the_peer(setup, steps)
        rivals = {
            way: peer("torch_lm.py", **same, bfloat16=low, compiled=compiled)
            for way, (low, compiled) in ways.items()
        }
        peers = {way: running.enter_context(rival) for way, rival in rivals.items()}
        rates = race({"ours": Trainer(setup, steps), "matmul": products(), **peers}, rounds)
    work, ours = f"training {name}" + " with LoRA" * bool(lora_rank), rates["ours"]
    best = max(ways, key=lambda way: median(rates[way], "tokens"))
    yield compare(work, f"PyTorch's best: {best}", ours, rates[best], "tokens")
    yield compare(work, "float32 matmul rate", ours, rates["matmul"], "flops")


def sizes_of(setup: Setup) -> dict[str, int]:
    """By the names of transformers."""
    model = setup.config.model
    return {
        "vocab_size": setup.tokenizer.vocab_size,
        "num_hidden_layers": model.layers,
        "hidden_size": model.width,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads or model.heads,
        "intermediate_size": model.inner_width,
    }


def for_the_peer(setup: Setup, steps: int) -> dict[str, Any]:
    """It gets the pairs of our steps, sorted by length, so that its batches need little padding."""
    rows = [row for step in range(steps) for row in _rows(setup.batch_at(step), setup)]
    rows.sort(key=lambda row: len(row[0]))
    before = np.cumsum([len(ids) for ids, _ in rows]) - 1
    batches: list[list[Any]] = [[] for _ in range(steps)]
    for row, index in zip(rows, before * steps // (before[-1] + 1), strict=True):
        batches[index].append(row)
    model = setup.config.model
    return {
        "sizes": sizes_of(setup),
        "gpt2_dropout": model.dropout if model.blocks == "gpt2" else None,
        "lora_rank": model.lora_rank,
        "batches": batches,
    }


def _rows(packed: Pairs, setup: Setup) -> Iterator[tuple[list[int], int]]:
    """Each pair's tokens, and the place of the first one that has a loss."""
    tokenizer, languages = setup.tokenizer, setup.tokenizer.languages
    for sources, source_lengths, froms, targets, target_lengths, tos in zip(*packed, strict=True):
        sides = (
            np.split(sources, source_lengths.cumsum()),
            np.split(targets, target_lengths.cumsum()),
        )
        for source, target, a, b in zip(*sides, froms, tos, strict=False):
            if len(target):
                prompt = (
                    tokenizer.opening(languages[a]) + source.tolist() + tokenizer.turn(languages[b])
                )
                first = 1 if setup.config.loss.source_weight else len(prompt)
                yield [*prompt, *target.tolist(), tokenizer.eos], first


def products(size: int = 2048, count: int = 10) -> Run:
    product, ones = jax.jit(jnp.matmul), jnp.ones((size, size))

    def run() -> dict[str, float]:
        for _ in range(count):
            product(ones, ones).block_until_ready()
        return {"flops": count * 2 * size**3}

    return run
