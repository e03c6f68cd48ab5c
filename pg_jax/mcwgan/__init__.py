"""The multi-class Wasserstein GAN of An and Liu 2019 (arXiv 1909.13827)."""

from pg_jax.config import Config, boolean, integer, number, split_list, text
from pg_jax.errors import UserError, nearest_multiples
from pg_jax.mcwgan.gan import CRITIC_SIZES, Gan
from pg_jax.mcwgan.steps import Steps
from pg_jax.method import Method
from pg_jax.nn import optimization
from pg_jax.text.tokenizers import Tokenizer

RULES = {
    "model.embedding_width": integer(1),
    "model.hidden": integer(1),
    "model.encoder_layers": integer(1),
    "model.pattern_width": integer(1),
    "model.bag_of_words": boolean,
    "model.attention_width": integer(0),
    "model.vectors": text,
    "critic.labels": text,
    "critic.first_scale": number(0, 1, above=True),
    "critic.blocks": integer(1, 10),
    "critic.block_layers": integer(1),
    "critic.growth": integer(1),
    "critic.mlp_width": integer(1),
    "critic.steps": integer(1),
    "critic.warmup_steps": integer(0),
    "critic.own_source": boolean,
    "critic.reencode": boolean,
    "critic.hardest_of": integer(1, 64),
    "critic.shuffled_share": number(0, 1, below=True),
    "gumbel.temperature": number(0, above=True),
    "gumbel.final_temperature": number(0),
    "gumbel.straight_through": boolean,
    "loss.alpha": number(0),
    "loss.beta": number(0, 1),
    "loss.penalty_weight": number(0),
    "loss.adversarial_weight": number(0),
    "loss.likelihood_weight": number(0),
    "loss.teacher_forcing": boolean,
    "loss.pattern_hint": number(0, 1, below=True),
    "loss.reconstruction_share": number(0, 1, above=True),
    "loss.code_matching": number(0),
    "decode.pattern_scale": number(0),
    "train.transcoder_from_encoder": boolean,
    "train.likelihood_steps": integer(0),
    "train.steps": integer(0),
    "train.batch_size": integer(1),
    "train.sorted_batches": integer(0, 64),
    **optimization.rules("optimizer"),
    **optimization.rules("generator_optimizer"),
    **optimization.rules("critic_optimizer"),
}
_CRITIC_SIZES = tuple(f"critic.{name}" for name in CRITIC_SIZES)
SIZE_KEYS = (*_CRITIC_SIZES, "critic.labels", "data.max_tokens")  # Each label has an output.


def check(config: Config) -> None:
    labels = split_list(config.critic.labels)
    size, multiple = config.train.batch_size, config.train.row_multiple
    if not 2 <= len(labels) == len(set(labels)):
        raise UserError("config.critic.labels must be two or more labels, the positive first: 1,0.")
    if size % multiple:
        raise UserError(
            f"config.train.batch_size must be a multiple of config.train.row_multiple={multiple}, "
            f"such as {nearest_multiples(size, multiple)}."
        )
    if config.data.max_tokens < 2**config.critic.blocks:
        raise UserError(
            f"Each of config.critic.blocks={config.critic.blocks} halves the map, so "
            f"config.data.max_tokens must be at least {2**config.critic.blocks}."
        )
    if not config.train.likelihood_steps + config.train.steps:
        raise UserError("config.train.likelihood_steps and config.train.steps are both 0.")
    if config.critic.warmup_steps + config.critic.steps > config.train.steps > 0:
        raise UserError(
            "config.critic.steps is over config.train.steps, less config.critic.warmup_steps, so "
            "the generator would never move."
        )
    if config.train.transcoder_from_encoder and not config.train.likelihood_steps:
        raise UserError("config.train.transcoder_from_encoder needs config.train.likelihood_steps.")
    if config.data.monolingual:
        raise UserError("mcwgan learns from pairs only. Leave out config.data.monolingual.")


def later_keys(saved: Config, config: Config, step: int) -> tuple[str, ...]:
    if step > saved.train.likelihood_steps:
        return ()
    keys = [*_CRITIC_SIZES, "critic.steps", "critic.own_source", "critic_optimizer.*"]
    keys += "generator_optimizer.*", "loss.penalty_weight", "loss.likelihood_weight"
    keys += "critic.warmup_steps", "loss.adversarial_weight"
    keys += "critic.reencode", "critic.shuffled_share", "critic.hardest_of"
    # Without teacher forcing, pre-training reads Gumbel samples too, at the first temperature.
    keys.append("gumbel.*" if saved.loss.teacher_forcing else "gumbel.final_temperature")
    # Pre-training reads the positive class alone.
    if split_list(saved.critic.labels)[0] == split_list(config.critic.labels)[0]:
        keys.append("critic.labels")
    return tuple(keys)


def build(config: Config, tokenizer: Tokenizer) -> Method:
    if len(tokenizer.languages) > 1:
        raise UserError(
            f"mcwgan learns one language, but the data has {', '.join(tokenizer.languages)}. "
            "Give it same-language pairs, and choose with config.data.languages."
        )
    gan = Gan(config, tokenizer)
    steps = Steps(config, gan)
    decoding = gan.prefill, gan.next_logits, gan.log_prob
    return Method(steps.init, steps.stages(), *decoding, gan.warm_start, later_networks=("critic",))
