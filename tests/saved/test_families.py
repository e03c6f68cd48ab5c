"""Each family against `transformers`, on tiny random weights that it saved."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from pg_jax import methods
from pg_jax.decoding.generator import Decoding, Generator
from pg_jax.decoding.guides import Guides
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.steering import Penalty
from pg_jax.lm import decoding
from pg_jax.lm.model import LanguageModel
from pg_jax.nn import quantization
from pg_jax.saved import checkpoints
from pg_jax.saved.huggingface import folder as huggingface
from pg_jax.saved.model import SavedModel
from pg_jax.text.spans import Span
from tests.helpers import (
    ROOT,
    first_logits,
    make_pairs,
    next_logits,
    randomised,
    tiny_config,
    toy_tokenizer,
)
from tests.saved.bases import logits, warm_model

pytestmark = pytest.mark.slow

FAMILIES = ["gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma3"]
SENTENCE = "Maria paid $4.50 for the café's <b>lift, 你好."
SHORT = {"data.max_tokens": "48"}


def run_peer(script, *arguments):
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    peer = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers" / script]
    subprocess.run([*peer, *arguments], check=True)


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    run_peer("families.py", f"Original: {SENTENCE}", folder := tmp_path_factory.mktemp("bases"))
    return folder


@pytest.mark.parametrize("family", [*FAMILIES, "gemma3_with_vision"])
def test_tokens_and_logits_equal_theirs_with_and_without_the_cache(bases, family):
    (lm, params), theirs = warm_model(bases / family, SHORT), np.load(bases / family / "theirs.npz")
    (source,) = lm.tokenizer.encode([SENTENCE])
    ids = lm.tokenizer.opening("en") + source
    assert ids == theirs["ids"].tolist()
    assert b"".join(lm.tokenizer.spellings()[i] for i in source) == f" {SENTENCE}".encode()
    np.testing.assert_allclose(logits(lm, params, ids), theirs["logits"], atol=1e-3, rtol=0)

    # With no turn, the rest of the sentence can be read through the cache, by two rival beams.
    lm.layout.turns, read, decoder = [[]], 3, decoding.decoder(lm)
    prompt = jax.jit(decoder.read)(params, make_pairs([(source[:read], 0, [], 0)], 8))
    _, state = decoder.start(params, prompt, jnp.zeros((1, 1)), 2, len(source))
    advance, expected = jax.jit(decoder.advance), theirs["logits"][read - len(source) :]
    for step, token in enumerate(source[read:]):
        parents, tokens = jnp.array([[0, 1]]), jnp.array([[7, token]])
        found, state = advance(params, state, parents, tokens, jnp.array([step]))
        np.testing.assert_allclose(found[0, 1], expected[step], atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", ["mistral", "gemma3"])
def test_steering_writes_a_kept_span_with_a_vocabulary_that_is_not_of_bytes(bases, family):
    lm, params = warm_model(bases / family, SHORT)
    params["final_norm"]["scale"] = 0 * params["final_norm"]["scale"]  # Steering alone decides.
    tokenizer, text = lm.tokenizer, "Maria paid for Zoë's lift."
    (source,), guides = tokenizer.encode([text]), Guides(tokenizer.spellings(), 48)
    guide = guides.make(text, source, [Span(text.index("Zoë"), text.index("'s"))])
    how = Decoding(("en", "en"), Sampling(temperature=0.0), 0, 4, Penalty(guides.lexicon, 0.01))
    generator = Generator(methods.build(lm.config, tokenizer), tokenizer, 48, shrinks=False)
    ((drawn,),) = generator.draw(params, [source], [0], [guide], how)
    assert tokenizer.decode(drawn.ids).startswith("Zoë")


def test_qwen_keeps_a_texts_bytes_and_in_int8_its_keys_beside_a_huge_bias(bases):
    lm, params = warm_model(bases / "qwen2", SHORT)
    (source,) = lm.tokenizer.encode([decomposed := "Zoe\u0308 paid"])
    assert lm.tokenizer.decode(source) == decomposed
    key = params["block_0"]["attention"]["key"]
    key["bias"] = key["bias"] + 300 * (np.arange(32) % 16 == 7)  # The pair that turns most slowly.
    packed = jax.tree.map_with_path(
        lambda path, x: (
            quantization.quantize(x, "int8") if path[-1].key in ("kernel", "token_embedding") else x
        ),
        params,
    )

    @jax.jit
    def second_logits(params):
        decoder, sources = decoding.decoder(lm), make_pairs([(source, 0, [], 0)], 16)
        _, cache = first_logits(decoder, params, sources, jnp.zeros((1, 1)), 2)
        return next_logits(decoder, params, cache, jnp.array([9]), 0)[0][0]

    error = second_logits(packed) - second_logits(params)
    assert np.std(error) < 0.1 * np.std(second_logits(params))


def from_nothing(blocks):
    plain = {"model.language_width": 0, "model.language_at_input": False, "model.layers": 1}
    ours = tiny_config(
        plain | {"model.visible_source": False, "model.blocks": blocks, "data.max_tokens": 48}
    )
    lm = LanguageModel(ours, toy_tokenizer())
    return lm, randomised(jax.jit(lm.init)(jax.random.key(0)).params)


def test_exports_give_the_same_prompt_logits_and_greedy_text(bases, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface, "SHARD_BYTES", 300_000)
    models = {family: warm_model(bases / family, SHORT) for family in FAMILIES}
    models["tagged"] = warm_model(bases / "mistral", SHORT | {"model.learned_difference": "true"})
    models |= {f"new_{blocks}": from_nothing(blocks) for blocks in ("llama", "gemma3")}
    for name, (lm, params) in models.items():
        named = jax.device_get(checkpoints.by_name(params)).items
        saved = SavedModel(epath.Path(), lm.config, lm.tokenizer, named, "", "")
        huggingface.export(saved, epath.Path(tmp_path / name), "float32")
    assert (tmp_path / "qwen3/model.safetensors.index.json").exists()
    run_peer("exported.py", SENTENCE, *(tmp_path / name for name in models))

    for name, (lm, params) in models.items():
        theirs, tokenizer = np.load(tmp_path / name / "theirs.npz"), lm.tokenizer
        (source,) = tokenizer.encode([SENTENCE])
        ids = tokenizer.opening("en") + source + tokenizer.turn("en") + lm.layout.tags[1]
        assert ids == theirs["ids"].tolist(), name
        assert theirs["ends"].tolist() == [tokenizer.eos] * 2, name
        assert theirs["with_maltese"].tolist().count(tokenizer.eos) == ids.count(tokenizer.eos), (
            name
        )
        output = theirs["output"].tolist()
        found = logits(lm, params, ids + output).copy()
        np.testing.assert_allclose(found[: len(ids)], theirs["logits"], atol=1e-3, err_msg=name)
        found[:, tokenizer.never_generated] = -np.inf
        assert found[len(ids) - 1 : -1].argmax(axis=1).tolist() == output, name
