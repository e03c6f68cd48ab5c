"""`plan` without a compiler, against counts made by hand."""

import json

import jax
import jax.numpy as jnp
import pytest

from pg_jax import cli, config, methods
from pg_jax.parallel import sharding
from pg_jax.training.planning import estimate, plan, report, slices
from tests.helpers import tiny_config, toy_tokenizer

N = 64
MATRIX, PRODUCT = 4 * N * N, 2 * N**3  # The bytes of one, and the FLOPs of multiplying two.


def needs(function):
    traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((N, N), jnp.float32))
    return estimate.of_step(traced.jaxpr, estimate.whole_bytes)


def chain(x, length):
    for _ in range(length):
        x = jnp.sin(x @ x)
    return x


def test_an_array_is_held_only_until_its_last_reader():
    def all_needed_at_the_end(x):
        powers = [x @ x]
        for _ in range(8):
            powers.append(powers[-1] @ x)
        return chain(powers[-1], 1) + sum(powers)

    assert needs(lambda x: chain(x, 30)) == (30 * PRODUCT, needs(lambda x: chain(x, 3))[1])
    assert 10 * MATRIX <= needs(all_needed_at_the_end).temporary_bytes <= 11 * MATRIX


def test_fused_and_unused_results_take_no_room():
    assert needs(lambda x: (x @ x, jnp.exp(x.T * 2 + 1).sum())[1]) == (0, 0)


def test_flops_are_counted_through_loops_choices_and_convolutions():
    def program(x):
        x, _ = jax.lax.scan(lambda x, _: (x @ x, None), x, length=5)
        _, x = jax.lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, chain(c[1], 2)), (0, x))
        x = jax.lax.cond(x[0, 0] > 0, lambda: chain(x, 7), lambda: chain(x, 1))
        return jax.lax.conv(x[None], jnp.ones((7, N, 3)), (1,), "VALID")

    assert needs(program).flops == (5 + 3 * 2 + 1) * PRODUCT + 2 * 7 * (N - 2) * N * 3


def planned(topology, **train):
    settings = {"model.layers": "2", "train.monolingual_steps": "0"}
    settings |= {f"train.{key}": str(value) for key, value in train.items()}
    facts = plan.make(config.load("lm:paper", settings), topology)
    return facts, *facts["stages"]


def test_the_language_models_counts_match_the_formulas():
    facts, stage = planned("h100-16")
    assert facts["estimate"] and facts["fits"] and "an estimate" in report.as_text(facts)
    assert facts["capacity_bytes"] == 60 * 2**30 and stage["batch"] == [768, 200]
    weights, tokens = 2 * 12 * 768**2 + 832 * 50_000, 768 * 204
    assert stage["flops"] == pytest.approx(tokens * (6 * weights + 24 * 768 * 204), rel=0.02)
    assert stage["least_seconds"]["compute"] == pytest.approx(stage["flops"] / 16 / 989e12)
    memory = stage["memory_bytes"]
    assert memory["state_and_batch"] == pytest.approx(12 * facts["parameters"], rel=0.001)
    # Each layer's attention weights and inner activations must wait for the backward pass.
    kept = 2 * 4 * tokens // 16 * (12 * 204 + 3072)
    assert kept < memory["temporaries"] < 10 * kept


@pytest.mark.slow
def test_each_remedy_saves_what_it_should():
    def memory(**train):
        return planned("h100-4", **train)[1]["memory_bytes"]

    plain = memory()
    assert memory(accumulate=4)["temporaries"] < 0.4 * plain["temporaries"]
    assert memory(remat=True)["temporaries"] < 0.8 * plain["temporaries"]
    split = memory(sharding="fully_sharded")["state_and_batch"]
    assert split == pytest.approx(plain["state_and_batch"] / 4, rel=0.01)


def test_a_model_larger_than_any_machine_is_planned_and_does_not_fit(capsys):
    sizes = "--config.model.layers=1", "--config.model.inner_width=2000000000"
    assert (
        cli.main(["plan", "--config=lm:small", "--topology=h200-8", "--format=json", *sizes]) == 0
    )
    facts = json.loads(capsys.readouterr().out)
    assert facts["parameters"] > 10**12 and "does not fit" in report.as_text(facts)


def test_the_compilers_count_is_read_from_a_cpus_program_too():
    """Without libtpu, nothing else would run the code that reads a compiled step."""
    settings = tiny_config({"model.layers": 1})
    method, mesh = methods.build(settings, toy_tokenizer()), sharding.local_mesh()
    state = method.state_shapes
    placed, chip = sharding.state_shardings(state, mesh), slices.Chip("TPU v4", 2**30, 1e9, 1e9)
    facts = plan._compile(method.stages[0], state, mesh, placed, chip)
    held = sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(state))
    assert facts["fits"] and held <= facts["memory_bytes"]["state_and_batch"] < 1.2 * held
