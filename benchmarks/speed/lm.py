"""Training the language model, against PyTorch, the first release and plain matrix products."""

import contextlib
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from pg_jax.data.store import Pairs
from pg_jax.nn.precision import cpu_features, use_bfloat16
from pg_jax.text.tokenizers import Tokenizer
from speed import release
from speed.race import Row, Run, compare, median, peer, race
from speed.training import Trainer, set_up


def measure(name: str, pairs: str, rounds: int, steps: int, lora_rank: int = 0) -> Iterator[Row]:
    """With a `lora_rank`, the peer is PEFT."""
    # Where the processor has no fast bfloat16, PyTorch takes minutes for a step in it.
    types = [False, True] if use_bfloat16("auto") else [False]
    ways = {
        ("bfloat16" if bfloat16 else "float32") + ", compiled" * compiled: (bfloat16, compiled)
        for bfloat16, compiled in itertools.product(types, [False, True])
    }
    with (
        set_up(name, pairs, {"model.lora_rank": lora_rank}) as setup,
        contextlib.ExitStack() as running,
    ):
        model = setup.config.model
        sizes = {
            "vocab_size": setup.tokenizer.vocab_size,
            "num_hidden_layers": model.layers,
            "hidden_size": model.width,
            "num_attention_heads": model.heads,
            "num_key_value_heads": model.kv_heads or model.heads,
            "intermediate_size": model.inner_width,
        }
        batches = [list(_rows(setup.batch_at(step), setup.tokenizer)) for step in range(steps)]
        same = {"sizes": sizes, "batches": batches, "lora_rank": lora_rank}
        rivals = {
            way: peer("torch_lm.py", **same, bfloat16=low, compiled=compiled)
            for way, (low, compiled) in ways.items()
        }
        if not lora_rank:
            rivals["release"] = release.as_peer(
                "release_training.py", name=name, pairs=pairs, steps=steps
            )
        peers = {way: running.enter_context(rival) for way, rival in rivals.items()}
        rates = race({"ours": Trainer(setup, steps), "matmul": products(), **peers}, rounds)
    work, ours = f"training {name}" + " with LoRA" * bool(lora_rank), rates["ours"]
    best = max(ways, key=lambda way: median(rates[way], "tokens"))
    yield compare(work, f"PyTorch's best: {best}", ours, rates[best], "tokens", 1.2)
    target = 2 if "amx_bf16" in cpu_features() else 1
    if not lora_rank:
        yield compare(work, f"pg-jax {release.COMMIT}", ours, rates["release"], "tokens", target)
    yield compare(work, "float32 matmul rate", ours, rates["matmul"], "flops", 0.65)


def _rows(pairs: Pairs, tokenizer: Tokenizer) -> Iterator[tuple[list[int], int]]:
    for source, length, a, target, target_length, b in zip(*pairs, strict=True):
        prompt = tokenizer.opening(tokenizer.languages[a]) + source[:length].tolist()
        prompt += tokenizer.turn(tokenizer.languages[b])
        yield [*prompt, *target[:target_length].tolist(), tokenizer.eos], len(prompt)


def products(size: int = 2048, count: int = 10) -> Run:
    product, ones = jax.jit(jnp.matmul), jnp.ones((size, size))

    def run() -> dict[str, float]:
        for _ in range(count):
            product(ones, ones).block_until_ready()
        return {"flops": count * 2 * size**3}

    return run
