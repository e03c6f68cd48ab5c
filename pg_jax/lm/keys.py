"""The language model's config keys, and what must hold between them."""

from pg_jax.config import Config
from pg_jax.config.keys import Key, boolean, choice, integer, number, text, used_after
from pg_jax.data import feeding
from pg_jax.errors import UserError
from pg_jax.lm.transformer_config import BLOCKS, check_heads
from pg_jax.nn import optimization

_IN_THE_PARALLEL_STAGE = used_after(lambda config: config.train.monolingual_steps)

ARCHITECTURE_KEYS = {
    "model.blocks": Key(
        "gpt2",
        choice(*BLOCKS),
        "`gpt2`, `llama`, `mistral`, `qwen2`, `qwen3` or `gemma3`: the "
        "[family](pretrained.md#families) whose kind of layer it has.",
    ),
    "model.layers": Key(12, integer(1), "The number of layers."),
    "model.width": Key(768, integer(1), "Of the states."),
    "model.heads": Key(12, integer(1), "Of attention."),
    "model.inner_width": Key(3072, integer(1), "Of the MLP."),
    "model.kv_heads": Key(
        0, integer(0), "Key-value heads that the query heads share. 0 gives each its own."
    ),
    "model.head_width": Key(0, integer(0), "0 is `model.width / model.heads`."),
    "model.attention_scale": Key(
        0.0, number(0), "Of the scores. 0 is one over the root of the head's width."
    ),
    "model.tied_output": Key(True, boolean, "The token embedding also makes the logits."),
    "model.window": Key(
        0, integer(0), "A token attends to at most this many, itself included. 0 is off."
    ),
    "model.global_every": Key(0, integer(0), "Every so many layers, one has no window. 0 is off."),
    "model.max_length": Key(
        512, integer(1), "Positions. It must hold two sentences and their markers."
    ),
    "model.norm_epsilon": Key(1e-5, number(0, above=True), "Of the norms."),
    "model.rotary_base": Key(10_000.0, number(1), "The base of the rotary angles."),
    "model.rotary_scaling": Key(1.0, number(1), "Rotations are this many times slower."),
    "model.rotary_trained_length": Key(
        0, integer(0), "With this, only the slow rotations are scaled, as in Llama 3."
    ),
    "model.window_rotary_base": Key(
        0.0, number(0), "The base in layers with a window, which then have no scaling. 0 is off."
    ),
}
KEYS = {
    "model.pretrained": Key(
        "",
        text,
        "A Hugging Face name or a folder to [start from](pretrained.md). It dictates the keys "
        "from `model.blocks` to `model.window_rotary_base`.",
    ),
    **{name: key.but(dictated_by="model.pretrained") for name, key in ARCHITECTURE_KEYS.items()},
    "model.lora_rank": Key(
        0,
        integer(0, 1024),
        "Freeze the pretrained model, and train an [adapter](pretrained.md#lora) of this rank. 0 "
        "is off.",
    ),
    "model.base_sha256": Key(
        "",
        text,
        "Of an adapter's base. A run fills it in. Give it to insist on one base.",
        shapes_weights=False,
    ),
    "model.dropout": Key(
        0.0,
        number(0, 1, below=True),
        "On the embeddings, and on each layer's two outputs.",
        shapes_weights=False,
    ),
    "model.language_width": Key(
        0, integer(0), "Of the language embedding at the softmax (Eq. 5). 0 is off."
    ),
    "model.language_at_input": Key(
        False, boolean, "Also add an embedding of the target language to the target's inputs."
    ),
    "model.visible_source": Key(
        False, boolean, "Source tokens see the whole source. Needs `loss.source_weight=0`."
    ),
    "model.learned_difference": Key(
        False,
        boolean,
        "Tell a pretrained model how far each target is from its source's wording, so that it "
        "[learns `--difference`](generating.md#steering).",
    ),
    "loss.source_weight": Key(
        1.0,
        number(0),
        "Of a source token's loss, where a target token's is 1 (Eq. 3).",
        _IN_THE_PARALLEL_STAGE,
    ),
    "loss.label_smoothing": Key(
        0.0,
        number(0, 1, below=True),
        "This share of each label is spread over the vocabulary. Logged losses leave it out.",
    ),
    **{
        name: key.but(may_change=_IN_THE_PARALLEL_STAGE) for name, key in feeding.NOISE_KEYS.items()
    },
    "train.monolingual_steps": Key(
        0, integer(0), "Of the stage before the parallel one. 0 skips it."
    ),
    "train.paraphrase_share": Key(
        0.0,
        number(0, 1, below=True),
        "Where the data has translations too, pairs in one language make up this share of the "
        "examples. 0 leaves it to `data.temperature`.",
    ),
    "train.fused_attention": Key(
        False,
        boolean,
        "Use cuDNN's attention on a GPU with bfloat16. It is off by default, as it has [never "
        "been timed](performance.md#accelerators).",
        may_change=True,
    ),
    **feeding.KEYS,
    **optimization.keys(),
}


def check(config: Config) -> None:
    model = config.model
    check_heads(model.blocks, model.width, model.heads, model.head_width)
    if model.lora_rank and not model.pretrained:
        raise UserError("config.model.lora_rank adapts a base model: give config.model.pretrained.")
    if model.learned_difference and not model.pretrained:
        raise UserError("config.model.learned_difference needs config.model.pretrained.")
    if model.kv_heads and model.heads % model.kv_heads:
        raise UserError(f"config.model.kv_heads must divide config.model.heads={model.heads}.")
    markers = (
        16 + 4 * model.learned_difference if model.pretrained else 4
    )  # A pretrained vocabulary spells them out.
    if model.max_length < (needed := 2 * config.data.max_tokens + markers):
        raise UserError(
            f"config.model.max_length is {model.max_length}, but two sentences of "
            f"config.data.max_tokens={config.data.max_tokens} and their markers need {needed}."
        )
    if model.visible_source and config.loss.source_weight:
        raise UserError(
            "A visible source would see the tokens that it must predict: set "
            "config.loss.source_weight=0 or config.model.visible_source=false."
        )
    if config.train.monolingual_steps and not config.data.monolingual:
        raise UserError(
            "The monolingual stage needs text: give --config.data.monolingual=FILES, "
            "or skip it with --config.train.monolingual_steps=0."
        )
