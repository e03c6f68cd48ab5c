"""A base model split over 8 devices in two processes."""

import json
import re

import pytest

from tests.faults.trainers import Trainer, curves, overrides, two_hosts
from tests.helpers import run_pg_jax
from tests.saved.bases import write_llama

pytestmark = pytest.mark.slow

# Notes the most bytes of weights that a device holds, as they are read and at each use.
WATCH = """
import atexit, collections, gc, json, sys, jax
from pg_jax.decoding.generator import Generator
from pg_jax.pretrained.weights import Weights
from pg_jax.training import first_state, loop

seen = collections.Counter()

def note(when):
    held = {}
    for array in jax.live_arrays():
        for shard in array.addressable_shards if array.ndim >= 2 else ():
            held[shard.device.id, shard.data.unsafe_buffer_pointer()] = shard.data.nbytes
    each = collections.Counter()
    for (device, _), size in held.items():
        each[device] += size
    seen[when] = max(seen[when], *each.values(), 0)
    print("HELD", json.dumps(seen), file=sys.stderr, flush=True)

def watch(owner, name, when):
    real = getattr(owner, name)
    def watched(*arguments, **options):
        result = real(*arguments, **options)
        note(when)
        return result
    setattr(owner, name, watched)

def read(self, *arguments, real=Weights.read):
    part = real(self, *arguments)
    seen["read"] += part.nbytes
    return part

Weights.read = read
watch(first_state, "fresh", "loading")
watch(loop.Loop, "_read_report", "training")
watch(Generator, "draw", "decoding")
"""


def held(log):
    return json.loads(re.findall(r"HELD (.*)", log)[-1])


def test_each_device_holds_its_share_and_the_losses_equal_one_devices(tmp_path):
    base = write_llama(tmp_path / "base", wider=32, layers=1)
    (pairs := tmp_path / "pairs.tsv").write_text(
        "source\ttarget\n" + "".join(f"go {n}\t{n} up\n" for n in range(200))
    )
    settings = {"model.pretrained": base, "model.lora_rank": 2, "decode.judge": ""}
    settings |= {"data.train": pairs, "data.holdout": 4, "data.max_tokens": 8}
    settings |= {"train.steps": 3, "train.log_every": 1, "train.real_token_share": 0}
    settings |= {
        "train.batch_tokens": 600,
        "train.precision": "float32",
        "train.sample_sentences": 2,
    }
    flags = ["--config=lm:lora", *overrides(settings | {"optimizer.warmup_steps": 0})]
    whole = held(Trainer(tmp_path / "one", flags, before=WATCH).end())
    split = [*flags, "--config.train.weight_axis=8"]
    with two_hosts(tmp_path / "two", split, before=WATCH, devices=4) as hosts:
        shares = [held(host.end()) for host in hosts]
    for share in shares:
        assert share["read"] < 0.55 * whole["read"]
        for when in ("loading", "training", "decoding"):
            assert share[when] < 0.2 * whole[when], when  # An eighth, and all of the small adapter.
    one, two = curves(tmp_path / "one"), curves(tmp_path / "two")
    for tag in ("train/loss", "train/gradient_norm", "validation/loss"):
        assert dict(two[tag]) == pytest.approx(dict(one[tag]), rel=1e-4)

    generate = "generate", f"--model={tmp_path}/two", "--raw", "--temperature=0", "--n=1", "Hi."
    alone = run_pg_jax(*generate, before=WATCH)
    together = run_pg_jax(*generate, "--split-weights", devices=4, before=WATCH)
    assert alone.stdout == together.stdout and together.returncode == 0, together.stderr
    assert held(together.stderr)["decoding"] < 0.3 * held(alone.stderr)["decoding"]


# Prints the bytes of the whole state, and those that one device needs during a step.
COMPILE = """
import sys, jax, numpy as np
from pg_jax import methods
from pg_jax.parallel import sharding
from pg_jax.training import steps
from tests.saved.bases import warm_model

small = {"train.batch_tokens": "200", "data.max_tokens": "4", "train.row_multiple": "8"}
small |= {"train.weight_axis": "8", "train.precision": "float32"}
lm, _ = warm_model(sys.argv[1], small)
method, mesh = methods.build(lm.config, lm.tokenizer), sharding.make_mesh(lm.config.train)
state, (stage,) = steps.state_shapes(method), method.stages
step = steps.train_step(stage, mesh, sharding.state_shardings(state, mesh))
lowered = step.lower(state, stage.largest_batch, jax.random.key(0), np.zeros(8, bool))
needs = lowered.compile().memory_analysis()
print(sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(state)))
print(needs.argument_size_in_bytes + needs.temp_size_in_bytes)
raise SystemExit
"""


def test_a_step_never_gathers_the_whole_model(tmp_path):
    done = run_pg_jax(str(write_llama(tmp_path, wider=128, layers=8)), devices=8, before=COMPILE)
    whole, each = map(int, done.stdout.split())
    # The state is the weights three times over, so a gathered copy would add a third to an eighth.
    assert each < 0.35 * whole
