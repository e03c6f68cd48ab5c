"""Low precision is close to float32, and its products really are taken in that type."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from pg_jax import methods
from pg_jax.nn import precision, quantization
from tests.helpers import make_pairs, randomised, tiny_config, toy_tokenizer

HLO_TYPES = {"float32": "f32", "bfloat16": "bf16", "int8": "s8"}
INNER_WIDTH = 104  # No other axis has this size, so it marks the MLP's products.


def products(function, *arguments):
    """For each product in the compiled program, its operands' types and all three shapes."""
    text = jax.jit(function).lower(*arguments).compile().as_text()
    found = []
    for computation in text.split("\n\n"):
        arrays = {m[1]: (m[2], m[3]) for m in re.finditer(r"%(\S+) = (\w+)\[(.*?)\]", computation)}
        for names in re.findall(r"%(\S+) = \S+ dot\(%([^,]+), %([^)]+)\)", computation):
            types, shapes = zip(*(arrays[name] for name in names), strict=True)
            found.append((types[1:], {int(n) for shape in shapes for n in shape.split(",") if n}))
    return found


def mlp_types(found):
    return [types for types, sizes in found if INNER_WIDTH in sizes]


def model(asked="float32", **overrides):
    sizes = {"model.layers": 1, "model.width": 64, "model.inner_width": INNER_WIDTH}
    method = methods.build(tiny_config(sizes | overrides), toy_tokenizer())
    zeros = jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), method.state_shapes.params)

    def packed(path, array):
        is_matrix = path[-1] in ("kernel", "token_embedding")
        return jax.device_put(quantization.quantize_weights(array, asked) if is_matrix else array)

    return method, traverse_util.path_aware_map(packed, randomised(zeros))


def test_training_in_bfloat16_takes_all_three_products_of_a_layer_in_it():
    method, _ = model(**{"train.precision": "bfloat16"})
    (stage,) = method.stages
    found = products(stage.step, method.state_shapes, stage.largest_batch, jax.random.key(0))
    assert mlp_types(found) == [("bf16", "bf16")] * 9


@pytest.mark.parametrize("asked", HLO_TYPES)
def test_decoding_takes_its_products_and_keeps_its_cache_in_the_type_asked_for(asked):
    method, params = model(asked)
    sources, kind = make_pairs([([400, 401], 0, [], 1)] * 4, 16), HLO_TYPES[asked]
    decoder, keys = method.decoder, np.zeros((4, 1))
    prompts = jax.eval_shape(decoder.read, params, sources)
    _, cache = jax.eval_shape(lambda *given: decoder.start(*given, keys, 4, 8), params, prompts)
    assert str(jax.tree.leaves(cache)[0].dtype) == asked
    beams, step = jnp.zeros((4, 4), int), jnp.zeros(4, int)
    found = products(decoder.advance, params, cache, beams, beams, step)
    # The layer has seven matrices and two products with its cache, and then come the logits.
    assert [types for types, _ in found].count((kind, kind)) >= 10
    assert mlp_types(products(method.log_prob, params, sources)).count((kind, kind)) == 3


@pytest.mark.parametrize(("asked", "error"), [("bfloat16", 0.005), ("int8", 0.02)])
def test_a_product_is_close_to_the_exact_one_though_one_feature_dwarfs_the_rest(asked, error):
    rng = np.random.default_rng(0)
    x, weights = (
        rng.standard_normal((3, 128), np.float32),
        rng.standard_normal((600, 128), np.float32),
    )
    x[:, 5] = 20
    weights[:, 5] /= 20
    packed = jax.device_put(quantization.quantize_weights(weights, asked))
    exact = x @ weights.T
    assert (
        1e-4
        < np.linalg.norm(quantization.project(x, packed) - exact) / np.linalg.norm(exact)
        < error
    )
    np.testing.assert_allclose(
        quantization.look_up(packed, np.array([599])), weights[599:], atol=0.05
    )


@pytest.mark.parametrize(
    ("features", "training", "decoding"),
    [
        ("GenuineIntel avx2 avx512_bf16 amx_bf16", True, "int8"),
        ("GenuineIntel avx2 avx512_bf16", False, "int8"),
        ("AuthenticAMD avx2 avx512_bf16", True, "int8"),
        ("AuthenticAMD avx2", False, "int8"),
        ("", False, "float32"),
    ],
)
def test_auto_goes_by_what_the_processor_can_do(monkeypatch, features, training, decoding):
    for module in (precision, quantization):
        monkeypatch.setattr(module, "cpu_features", lambda: frozenset(features.split()))
    assert precision.use_bfloat16("auto") == training
    assert quantization.choose_precision("auto", 135_000_000) == decoding
    assert quantization.choose_precision("auto", 3_000_000) == "float32"
    assert quantization.choose_precision("bfloat16", 3_000_000) == "bfloat16"
