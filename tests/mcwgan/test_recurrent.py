import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from pg_jax.mcwgan.pointer import Memory, Pointer
from pg_jax.mcwgan.recurrent import Encoder, Generator, RecurrentConfig
from tests.helpers import randomised

TOKENS, LENGTHS = np.array([[3, 4, 5, 6], [7, 8, 0, 0]]), np.array([4, 2])


def flax_gru(p, xs):
    """Flax's own cell with our weights, one step at a time."""
    weights = {"hn": {"bias": np.zeros(len(p["kernel"]))}}
    for i, gate in enumerate("rzn"):
        part = {name: np.split(array, 3, axis=-1)[i] for name, array in p.items()}
        weights[f"i{gate}"] = {"kernel": part["input_kernel"], "bias": part["bias"]}
        weights.setdefault(f"h{gate}", {})["kernel"] = part["kernel"]
    states = [np.zeros(len(p["kernel"]), np.float32)]
    for x in xs:
        states.append(nn.GRUCell(len(p["kernel"])).apply({"params": weights}, states[-1], x)[0])
    return np.array(states[1:])


def test_the_encoder_is_a_bidirectional_gru_with_inner_attention_that_reads_no_padding():
    x = np.random.default_rng(0).standard_normal((2, 4, 3), np.float32)
    encoder, real = Encoder(RecurrentConfig(9, 3, 5, 2, 2)), np.arange(4) < LENGTHS[:, None]
    p = randomised(jax.jit(encoder.init)(jax.random.key(0), x, real))["params"]
    for row, code in enumerate(jax.jit(encoder.apply)({"params": p}, x, real)[0]):
        h = x[row, : LENGTHS[row]]
        for layer in range(2):
            backward = flax_gru(p[f"backward_{layer}"], h[::-1])[::-1]
            h = np.concatenate([flax_gru(p[f"forward_{layer}"], h), backward], axis=1)
        w1, w2 = p["attention_state"], p["attention_mean"]
        keys = h @ w1["kernel"] + w1["bias"] + h.mean(axis=0) @ w2["kernel"] + w2["bias"]
        np.testing.assert_allclose(
            code, softmax(np.tanh(keys) @ p["attention_query"]) @ h, atol=1e-5
        )


def test_the_pointer_attends_to_real_words_only():
    rng, pointer = np.random.default_rng(0), Pointer(5, 3, 7)
    keys, words, states = (rng.standard_normal((2, 4, size), np.float32) for size in (5, 3, 5))
    memory = Memory(keys, words, np.arange(4) < LENGTHS[:, None])
    weights = pointer.init(jax.random.key(0), memory, states)
    p = weights["params"]
    for row, features in enumerate(pointer.apply(weights, memory, states)):
        k, w, h = keys[row, : LENGTHS[row]], words[row, : LENGTHS[row]], states[row]
        attention = softmax(h @ p["query_kernel"] @ k.T / 5**0.5, axis=1)
        inner = np.maximum(np.hstack([h, attention @ k, attention @ w]) @ p["inner_kernel"], 0)
        own, gate = np.hsplit(inner @ p["output_kernel"], 2)
        expected = (own + 4 * expit(gate) * (attention @ w)) * 2 / 3**0.5
        np.testing.assert_allclose(features, expected, atol=1e-5)


@pytest.mark.parametrize(("bag_of_words", "attention"), [(False, 0), (True, 6)])
def test_teacher_forcing_free_running_and_decoding_agree_on_the_same_words(bag_of_words, attention):
    model = Generator(RecurrentConfig(9, 3, 5, 1, 2, bag_of_words, attention_width=attention))
    bound = model.bind(randomised(jax.jit(model.init)(jax.random.key(0), TOKENS, LENGTHS)))
    code = bound.transcode(TOKENS, LENGTHS, np.ones((2, 2)))
    forced_states, features = bound.teacher_force(code, TOKENS)
    other_bag = bound.teacher_force(code._replace(bag_BxE=code.bag_BxE + 1), TOKENS)[1]
    assert np.array_equal(other_bag, features) != bag_of_words
    one_hot = jax.nn.one_hot(TOKENS, 9)
    (free_states, _), words, _ = bound.free_run(code, 4, lambda logits, step: one_hot[:, step])
    np.testing.assert_allclose(free_states, forced_states[:, :4], atol=1e-5)
    np.testing.assert_array_equal(words, TOKENS)

    left, right = bound.readout(features)
    logits, state = bound.begin(code)
    for step in range(4):
        np.testing.assert_allclose(logits, left[:, step] @ right.T, atol=1e-5)
        logits, state = bound.advance(state, TOKENS[:, step])
