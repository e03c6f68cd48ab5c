"""Every method's steps and decoder lower for TPUs and GPUs, which needs neither's libraries."""

import functools

import jax
import jax.numpy as jnp
import pytest

from pg_jax import config, methods
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.search import Search
from pg_jax.decoding.steering import Guide, Lexicon, Penalty
from pg_jax.decoding.stepping import Prompts, Stepper
from pg_jax.method import pair_shapes
from pg_jax.nn import quantization
from pg_jax.parallel import sharding
from pg_jax.training import stand_ins, steps

CHIPS, PLATFORMS, WORDS = 8, ("tpu", "cuda"), 256
SETTINGS = {
    "lm": {
        "model.layers": 1,
        "model.dropout": 0.1,
        "train.monolingual_steps": 1,
        "data.monolingual": "unread.txt",
        "train.remat": True,
    },
    "lm with an adapter": {
        "model.layers": 1,
        "model.pretrained": "unread",
        "model.lora_rank": 4,
        "train.sharding": "data_parallel",
        "train.weight_axis": CHIPS // 2,
    },
    "mcwgan": {"critic.blocks": 1},
}
NAMES = [*SETTINGS, "nmt", "residual_lstm", "vae_svg", "adversarial_nmt"]
each_method = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "lm")) for name in NAMES]
)


@functools.cache
def built(name):
    common = {"train.sharding": "fully_sharded", "train.precision": "bfloat16", "decode.via": ""}
    values = common | {"tokenizer.vocab_size": WORDS} | SETTINGS.get(name, {})
    settings = config.load(f"{name.split()[0]}:tiny", {k: str(v) for k, v in values.items()})
    method = methods.build(settings, stand_ins.tokenizer(settings))
    return settings, method, sharding.abstract_mesh(settings.train, CHIPS)


def lowered(function, *arguments):
    """It raises an error for an operation that either platform lacks, and for a call to Python."""
    exported = jax.export.export(function, platforms=PLATFORMS)(*arguments)
    assert exported.nr_devices == CHIPS
    return exported


def shape(*sizes, dtype=jnp.int32):
    return jax.ShapeDtypeStruct(sizes, dtype)


@each_method
def test_each_stages_sharded_steps_lower(name):
    settings, method, mesh = built(name)
    state, key = steps.state_shapes(method), jax.eval_shape(jax.random.key, 0)
    shardings = sharding.state_shardings(state, mesh)
    assert any(any(placement.spec) for placement in jax.tree.leaves(shardings))
    lowered(
        jax.jit(method.init, out_shardings=sharding.state_shardings(method.state_shapes, mesh)), key
    )
    for stage in method.stages:
        step = steps.train_step(stage, mesh, shardings)
        exported = lowered(step, state, stage.largest_batch, key, shape(CHIPS, dtype=bool))
        new_state, _ = exported.out_tree.unflatten(exported.out_avals)
        assert jax.tree.map(lambda x: shape(*x.shape, dtype=x.dtype), new_state) == jax.tree.map(
            lambda x: shape(*x.shape, dtype=x.dtype), state
        )
    evaluate = steps.evaluation_step(method.stages[-1], mesh, shardings)
    lowered(evaluate, state.params, pair_shapes(CHIPS, settings.data.max_tokens))


def lower_the_decoder(name, beams, precision="float32"):
    settings, method, mesh = built(name)
    limit = settings.data.max_tokens
    stepper = Stepper(method.decoder, Search(limit + 1, 1, (0,)), jax.jit)

    def packed(path, array):
        is_matrix = path[-1].key in ("kernel", "token_embedding")
        return quantization.quantize(array, precision) if is_matrix else array

    def decode_and_score(params, lexicon, pairs, seed_B, guides):
        params = jax.tree.map_with_path(packed, params)
        steering, how = Penalty(lexicon, 0.5), Sampling(0.8, top_p=0.9, top_k=10)
        prompts = Prompts(method.decoder.read(params, pairs), seed_B, guides)
        batch = stepper.begin(params, prompts, steering, how, beams)
        batch = stepper.step(params, batch, steering, how, beams)
        return batch.chosen.outputs.tokens_BxNxT, method.log_prob(params, pairs)

    whole, rows = sharding.replicated(mesh), sharding.by_row(mesh)
    hashes_V, places_BxS = shape(WORDS, dtype=jnp.uint32), shape(CHIPS, limit)
    exported = lowered(
        jax.jit(decode_and_score, in_shardings=(whole, whole, rows, rows, rows)),
        method.state_shapes.params,
        Lexicon(shape(WORDS, dtype=bool), hashes_V, hashes_V),
        pair_shapes(CHIPS, limit),
        shape(CHIPS, dtype=jnp.uint32),
        Guide(places_BxS.update(dtype=jnp.uint32), shape(CHIPS, limit, 4), places_BxS, places_BxS),
    )
    assert [x.shape for x in exported.out_avals] == [(CHIPS, beams or 1, limit + 1), (CHIPS,)]
    return exported.mlir_module()


@each_method
@pytest.mark.parametrize("beams", [0, 2])
def test_steered_sampling_beams_and_scoring_lower(name, beams):
    lower_the_decoder(name, beams)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "type_"), [("bfloat16", "xbf16>"), ("int8", "xi8>")])
def test_the_decoder_lowers_with_quantized_weights(precision, type_):
    assert type_ in lower_the_decoder("lm", 0, precision)
