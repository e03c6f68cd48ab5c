"""The language model's config keys: their rules, and what must hold between them."""

from pg_jax.config import Config, boolean, choice, integer, number, text
from pg_jax.data import feeding
from pg_jax.errors import UserError
from pg_jax.lm.transformer_config import BLOCKS, check_heads
from pg_jax.nn import optimization

RULES = {
    "model.pretrained": text,
    "model.blocks": choice(*BLOCKS),
    "model.layers": integer(1),
    "model.width": integer(1),
    "model.heads": integer(1),
    "model.kv_heads": integer(0),
    "model.head_width": integer(0),
    "model.attention_scale": number(0),
    "model.tied_output": boolean,
    "model.window": integer(0),
    "model.global_every": integer(0),
    "model.inner_width": integer(1),
    "model.max_length": integer(1),
    "model.norm_epsilon": number(0, above=True),
    "model.rotary_base": number(1),
    "model.rotary_scaling": number(1),
    "model.rotary_trained_length": integer(0),
    "model.window_rotary_base": number(0),
    "model.lora_rank": integer(0, 1024),
    "model.base_sha256": text,
    "model.dropout": number(0, 1, below=True),
    "model.language_width": integer(0),
    "model.language_at_input": boolean,
    "model.visible_source": boolean,
    "model.learned_difference": boolean,
    "loss.source_weight": number(0),
    "train.monolingual_steps": integer(0),
    "train.paraphrase_share": number(0, 1, below=True),
    "train.fused_attention": boolean,
    **feeding.RULES,
    **feeding.NOISE_RULES,
    **optimization.rules("optimizer"),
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


def later_keys(saved: Config, config: Config, step: int) -> tuple[str, ...]:
    return ("noise.*", "loss.source_weight") if step <= saved.train.monolingual_steps else ()
