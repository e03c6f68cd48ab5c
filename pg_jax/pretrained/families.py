"""How `transformers` names each family's settings and weights. Import and export both read this."""

from typing import Any, NamedTuple

NEEDED = object()  # Stands for the default of a setting that a config.json must give.


class Family(NamedTuple):
    model_type: str
    architecture: str
    # Our key in `config.model`: their key, and its value if the file gives none.
    settings: dict[str, tuple[str, Any]]
    # Their options that our blocks lack, each with the value that we need.
    fixed: dict[str, Any]
    # Our module's or embedding's name: theirs.
    weights: dict[str, str]
    prefix: str = "model."  # Of every weight but the output layer.
    layers: str = "layers"
    transposed: bool = False  # Their matrices are inputs by outputs.
    norm_offset: float = 0.0  # Our norms' scales are theirs plus this.


class Stored(NamedTuple):
    """Where one of our weights is in their files."""

    name: str  # Without the family's prefix.
    transposed: bool = False
    third: int | None = None  # GPT-2 keeps queries, keys and values side by side in one array.
    offset: float = 0.0


OUTPUT_LAYER = "lm_head"
_FUSED = ("query", "key", "value")
_GPT2 = Family(
    "gpt2",
    "GPT2LMHeadModel",
    settings={
        "layers": ("n_layer", NEEDED),
        "width": ("n_embd", NEEDED),
        "heads": ("n_head", NEEDED),
        "inner_width": ("n_inner", 0),
        "max_length": ("n_positions", NEEDED),
        "norm_epsilon": ("layer_norm_epsilon", 1e-5),
        "tied_output": ("tie_word_embeddings", True),
    },
    fixed={
        "activation_function": "gelu_new",
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    },
    weights={
        "token_embedding": "wte",
        "position_embedding": "wpe",
        "output_embedding": OUTPUT_LAYER,
        "final_norm": "ln_f",
        "attention_norm": "ln_1",
        "mlp_norm": "ln_2",
        **dict.fromkeys(_FUSED, "attn.c_attn"),
        "output": "attn.c_proj",
        "up": "mlp.c_fc",
        "down": "mlp.c_proj",
    },
    prefix="transformer.",
    layers="h",
    transposed=True,
)
_LLAMA = Family(
    "llama",
    "LlamaForCausalLM",
    settings={
        "layers": ("num_hidden_layers", NEEDED),
        "width": ("hidden_size", NEEDED),
        "heads": ("num_attention_heads", NEEDED),
        "kv_heads": ("num_key_value_heads", 0),
        "head_width": ("head_dim", 0),
        "inner_width": ("intermediate_size", NEEDED),
        "max_length": ("max_position_embeddings", NEEDED),
        "norm_epsilon": ("rms_norm_eps", 1e-6),
        "tied_output": ("tie_word_embeddings", False),
        "rotary_base": ("rope_theta", 10_000.0),
    },
    fixed={"hidden_act": "silu", "attention_bias": False, "mlp_bias": False},
    weights={
        "token_embedding": "embed_tokens",
        "output_embedding": OUTPUT_LAYER,
        "final_norm": "norm",
        "attention_norm": "input_layernorm",
        "mlp_norm": "post_attention_layernorm",
        "query": "self_attn.q_proj",
        "key": "self_attn.k_proj",
        "value": "self_attn.v_proj",
        "output": "self_attn.o_proj",
        "up": "mlp.up_proj",
        "gate": "mlp.gate_proj",
        "down": "mlp.down_proj",
    },
)
_MISTRAL = Family(
    "mistral",
    "MistralForCausalLM",
    _LLAMA.settings | {"kv_heads": ("num_key_value_heads", 8), "window": ("sliding_window", 4096)},
    {"hidden_act": "silu"},
    _LLAMA.weights,
)
_QWEN2 = Family(
    "qwen2",
    "Qwen2ForCausalLM",
    _LLAMA.settings,
    {"hidden_act": "silu", "use_sliding_window": False},
    _LLAMA.weights,
)
_QWEN3 = Family(
    "qwen3",
    "Qwen3ForCausalLM",
    _LLAMA.settings | {"head_width": ("head_dim", 128)},
    _QWEN2.fixed | {"attention_bias": False},
    _LLAMA.weights | {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"},
)
_GEMMA3 = Family(
    "gemma3_text",
    "Gemma3ForCausalLM",
    # The larger models' files leave out whatever has its default.
    _LLAMA.settings
    | {
        "heads": ("num_attention_heads", 8),
        "kv_heads": ("num_key_value_heads", 4),
        "head_width": ("head_dim", 256),
        "max_length": ("max_position_embeddings", 131_072),
        "tied_output": ("tie_word_embeddings", True),
        "window": ("sliding_window", 4096),
        "global_every": ("sliding_window_pattern", 6),
        "rotary_base": ("rope_theta", 1e6),
        "window_rotary_base": ("rope_local_base_freq", 10_000.0),
    },
    {
        "hidden_activation": "gelu_pytorch_tanh",
        "attention_bias": False,
        "attn_logit_softcapping": None,
        "final_logit_softcapping": None,
        "use_bidirectional_attention": False,
    },
    _QWEN3.weights
    | {
        "attention_output_norm": "post_attention_layernorm",
        "mlp_norm": "pre_feedforward_layernorm",
        "mlp_output_norm": "post_feedforward_layernorm",
    },
    norm_offset=1.0,
)
# By `config.model.blocks`.
FAMILIES = {
    "gpt2": _GPT2,
    "llama": _LLAMA,
    "mistral": _MISTRAL,
    "qwen2": _QWEN2,
    "qwen3": _QWEN3,
    "gemma3": _GEMMA3,
}


def stored_as(family: Family, name: str) -> Stored:
    """`name` is ours, such as block_3/attention/query/kernel."""
    keys = name.split("/")
    if len(keys) == 1:
        return Stored(f"{family.weights[name]}.weight")
    *_, module, leaf = keys
    layer = f"{family.layers}.{keys[0].removeprefix('block_')}." if len(keys) > 2 else ""
    theirs = family.weights[module]
    return Stored(
        f"{layer}{theirs}.{'bias' if leaf == 'bias' else 'weight'}",
        transposed=family.transposed and leaf == "kernel",
        third=_FUSED.index(module) if theirs == "attn.c_attn" else None,
        offset=family.norm_offset if leaf == "scale" else 0.0,
    )
