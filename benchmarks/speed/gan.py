"""The GAN's steps, against a PyTorch version that must give the same losses."""

import math
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from pg_jax.mcwgan import rows
from speed.race import Row, Run, compare, peer, race
from speed.training import Setup, Trainer, set_up

_STEPS = 3
AS_THE_PEER: dict[str, Any] = {  # It has none of these additions.
    "model.attention_width": 0,
    "critic.reencode": False,
    "loss.adversarial_weight": 1.0,
    "loss.reconstruction_share": 1.0,
    "train.sorted_batches": 0,
    "train.row_multiple": 8,
    "data.holdout": 0,
}


def measure(
    name: str, pairs: str, rounds: int, rows: int, stage: str = "adversarial"
) -> Iterator[Row]:
    sizes: dict[str, Any] = AS_THE_PEER | {"train.batch_size": rows, "train.precision": "float32"}
    if stage == "likelihood":
        sizes["train.steps"] = 0
    with set_up(name, pairs, sizes) as setup, tempfile.NamedTemporaryFile(suffix=".npz") as file:
        ours = Trainer(setup, 1)
        with peer("torch_gan.py", **for_the_peer(setup, ours, file.name)) as theirs:
            ours()
            _require_same(ours.metrics[0], theirs())
            rates = race({"ours": _several(ours), "PyTorch": _several(theirs)}, rounds)
    work = f"{stage} step of {name}, batch {rows}"
    yield compare(work, "PyTorch float32", rates["ours"], rates["PyTorch"], "examples")


def for_the_peer(setup: Setup, trainer: Trainer, file: str) -> dict[str, Any]:
    np.savez(file, **_first_step(setup, trainer))
    return {"config": setup.config.to_dict(), "eos": setup.tokenizer.eos, "file": file}


def _several(step: Run) -> Run:
    """The first step after a pause is slower than those of a run."""
    return lambda: {"examples": sum(step()["examples"] for _ in range(_STEPS))}


def _first_step(setup: Setup, trainer: Trainer) -> dict[str, Any]:
    """The weights, the batch and the noise that our first step takes."""
    classes, config = setup.batch_at(0), setup.config
    classes = classes if config.train.steps else [classes]
    keys_B = jax.random.split(jax.random.fold_in(trainer.key, 0), config.train.batch_size)

    def drawn(kind: Any, size: int, use: int) -> jax.Array:
        return rows.draw_per_row(partial(kind, shape=(size,)), keys_B, use)

    sides = [pairs.source for pairs in classes], [pairs.target for pairs in classes]
    words, width = setup.tokenizer.vocab_size, config.model.pattern_width
    return flatten_dict(trainer.state.params, sep="/") | {
        "tokens": [[each.tokens_BxT for each in side] for side in sides],
        "lengths": [[each.length_B for each in side] for side in sides],
        "z": drawn(jax.random.normal, width, rows.PATTERN),
        "hinted": drawn(jax.random.normal, width, rows.HINTED_PATTERN),
        "mix": drawn(jax.random.uniform, len(classes), rows.MIX),
        "gumbel": [
            drawn(jax.random.gumbel, words, rows.GUMBEL + i) for i in range(config.data.max_tokens)
        ],
    }


def _require_same(ours: Any, theirs: dict[str, float]) -> None:
    """Within what TF32 products explain."""
    for name in sorted(theirs.keys() - {"examples"}):
        line = f"{name}: ours {ours[name].compute():.5g}, PyTorch {theirs[name]:.5g}"
        if not math.isclose(ours[name].compute(), theirs[name], rel_tol=0.01):
            sys.exit(f"The two steps differ. {line}.")
        print(line, file=sys.stderr)
