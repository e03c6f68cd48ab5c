"""A made-up base model, and a language model that has a base's weights."""

import json

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file

from pg_jax import config
from pg_jax.lm.model import LanguageModel
from pg_jax.pretrained import hub, settings, weights
from pg_jax.text.pretrained_tokenizer import Pretrained
from tests.helpers import write_byte_tokenizer

LLAMA = {
    "model_type": "llama",
    "vocab_size": 300,
    "num_hidden_layers": 1,
    "hidden_size": 8,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "intermediate_size": 12,
    "max_position_embeddings": 512,
    "tie_word_embeddings": True,
}
SHAPES = {
    "self_attn.q_proj": (8, 8),
    "self_attn.k_proj": (4, 8),
    "self_attn.v_proj": (4, 8),
    "self_attn.o_proj": (8, 8),
    "mlp.up_proj": (12, 8),
    "mlp.gate_proj": (12, 8),
    "mlp.down_proj": (8, 12),
    "input_layernorm": (8,),
    "post_attention_layernorm": (8,),
}


def write_llama(folder, seed=0, wider=1, layers=1):
    """A Llama whose tokens are single bytes, and one special token."""
    shapes = {f"layers.{i}.{name}": shape for name, shape in SHAPES.items() for i in range(layers)}
    shapes = {name: tuple(wider * size for size in shape) for name, shape in shapes.items()}
    shapes |= {"embed_tokens": (300, 8 * wider), "norm": (8 * wider,)}
    rng, scale = np.random.default_rng(seed), 1 / wider
    arrays = {f"model.{k}.weight": scale * rng.standard_normal(s, "f") for k, s in shapes.items()}
    sizes = {"hidden_size": 8 * wider, "intermediate_size": 12 * wider, "num_hidden_layers": layers}
    folder.mkdir(exist_ok=True)
    save_file(arrays, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(LLAMA | sizes))
    write_byte_tokenizer(folder)
    return folder


def warm_model(name, overrides=None):
    loaded = config.load("lm:quickstart", {"model.pretrained": str(name), **(overrides or {})})
    resolved = settings.resolve(loaded, None)
    path = hub.find(str(name), "tokenizer.json")
    lm = LanguageModel(resolved, Pretrained.adopt(path, ["en"], resolved.tokenizer.vocab_size))
    shapes = jax.eval_shape(lm.init, jax.random.key(0)).params
    ones = jax.tree.map(lambda s: np.ones(s.shape, s.dtype), shapes)
    return lm, ones | weights.load(str(name), resolved.model.blocks, shapes)


def logits(lm, params, ids):
    @jax.jit
    def run(params):
        zeros, mask = jnp.zeros((1, len(ids)), int), jnp.tri(len(ids), dtype=bool)[None]
        inputs = jnp.array([ids]), jnp.arange(len(ids))[None], zeros, mask
        states = lm.model.apply(lm.variables(params, decoding=False), *inputs)
        features, output = lm.readout(params, states, zeros)
        return (features @ output.T)[0]

    return np.asarray(run(params))
