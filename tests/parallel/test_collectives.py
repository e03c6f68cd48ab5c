"""With split weights, devices exchange weights and gradients, and never the batch."""

import json
import math

import pytest

from tests.helpers import run_pg_jax

DEVICES, ROWS = 16, 16 * 211  # No other axis is a multiple of 211.
# Prints the shapes of what each stage's training and evaluation steps exchange.
COMPILE = """
import json, sys, jax
from pg_jax import config, methods
from pg_jax.data.store import Pairs
from pg_jax.parallel import sharding
from pg_jax.training import stand_ins, steps
from pg_jax.training.planning import hlo

rows, name, overrides = json.loads(sys.argv[1])
settings = config.load(name, {key: str(value) for key, value in overrides.items()})
method = methods.build(settings, stand_ins.tokenizer(settings))
mesh, state = sharding.make_mesh(settings.train), steps.state_shapes(method)
shardings = sharding.state_shardings(state, mesh)
key, votes = jax.eval_shape(jax.random.key, 0), jax.ShapeDtypeStruct((mesh.size,), bool)
for stage in method.stages:
    batch = jax.tree.map(lambda x: x.update(shape=(rows, *x.shape[1:])), stage.largest_batch)
    pairs = jax.tree.leaves(batch, is_leaf=lambda node: isinstance(node, Pairs))[0]
    for lowered in (
        steps.train_step(stage, mesh, shardings).lower(state, batch, key, votes),
        steps.evaluation_step(stage, mesh, shardings).lower(state.params, pairs),
    ):
        found = hlo.collectives(lowered.compile().as_text())
        print(json.dumps([[kind, array.shape] for kind, arrays, _ in found for array in arrays]))
raise SystemExit
"""
CASES = {
    "lm": {"model.dropout": 0.1, "optimizer.name": "muon", "model.width": 96},
    "lm with an adapter": {
        "model.pretrained": "unread",
        "model.lora_rank": 4,
        "train.accumulate": 2,
    },
    "lm on two axes": {"train.sharding": "data_parallel", "train.weight_axis": 4},
    "mcwgan": {"critic.blocks": 1, "model.hidden": 64},
    "nmt": {},
    "residual_lstm": {},
    "vae_svg": {},
    "adversarial_nmt": {},
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case != "lm")) for case in CASES]
)
def test_no_collective_grows_with_the_batch(case):
    rows = ROWS * CASES[case].get("train.accumulate", 1)
    overrides = {"train.sharding": "fully_sharded", "train.precision": "bfloat16", "decode.via": ""}
    overrides |= {"train.row_multiple": 32, "tokenizer.vocab_size": 512, "data.max_tokens": 8}
    given = [rows, f"{case.split()[0]}:tiny", overrides | CASES[case]]
    done = run_pg_jax(json.dumps(given), devices=DEVICES, before=COMPILE)
    assert done.returncode == 0 and done.stdout, done.stderr
    for program in map(json.loads, done.stdout.splitlines()):
        assert "all-gather" in {kind for kind, _ in program}  # The weights really are split.
        # A few numbers for each row may travel, such as keys, but nothing as wide as a layer.
        by_row = [(kind, shape) for kind, shape in program if math.prod(shape) % 211 == 0]
        assert [c for c in by_row if math.prod(c[1]) > 4 * rows] == []
