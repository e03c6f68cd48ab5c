"""The GAN's config keys, and what must hold between them."""

from pg_jax.config import Config, common_keys, split_list
from pg_jax.config.keys import Key, boolean, integer, number, text, used_after
from pg_jax.data import sorting, vectors
from pg_jax.errors import UserError, nearest_multiples
from pg_jax.nn import optimization

_LATER = used_after(lambda config: config.train.likelihood_steps)
# Without teacher forcing, pre-training reads Gumbel samples too, at the first temperature.
_SAMPLED = used_after(lambda config: config.train.likelihood_steps * config.loss.teacher_forcing)


def _negatives_are_unused(saved: Config, new: Config, step: int) -> bool:
    """Pre-training reads the positive class alone."""
    positives = {split_list(config.critic.labels)[0] for config in (saved, new)}
    return len(positives) == 1 and _LATER(saved, new, step)


KEYS = {
    "model.embedding_width": Key(300, integer(1), "Of a word."),
    "model.hidden": Key(512, integer(1), "Of the GRUs."),
    "model.encoder_layers": Key(2, integer(1), "Of the encoder and the transcoder."),
    "model.pattern_width": Key(128, integer(1), "Of z."),
    **vectors.KEYS,
    "model.bag_of_words": Key(
        False,
        boolean,
        "The code also carries the sum of the source's embeddings "
        "([why](mcwgan.md#the-small-recipe)).",
    ),
    "model.attention_width": Key(
        0,
        integer(0),
        "The decoder attends to the source's words, through a layer this wide, and can [copy "
        "them](mcwgan.md#rare-words-and-case). 0 is off.",
    ),
    "critic.labels": Key(
        "1,0",
        text,
        "The classes: the positive label, then one or more others.",
        _negatives_are_unused,
        shapes_weights=True,
    ),
    "critic.first_scale": Key(
        0.3,
        number(0, 1, above=True),
        "The share of the interaction map's channels that the DenseNet starts with.",
        _LATER,
        shapes_weights=True,
    ),
    "critic.blocks": Key(3, integer(1, 10), "Of the DenseNet.", _LATER, shapes_weights=True),
    "critic.block_layers": Key(8, integer(1), "In each block.", _LATER, shapes_weights=True),
    "critic.growth": Key(
        20, integer(1), "The channels that a layer adds.", _LATER, shapes_weights=True
    ),
    "critic.mlp_width": Key(256, integer(1), "Of the MLP.", _LATER, shapes_weights=True),
    "critic.steps": Key(
        1,
        integer(1),
        "Critic steps for each generator step. Each has its own batch, and counts in "
        "`train.steps`.",
        _LATER,
    ),
    "critic.warmup_steps": Key(
        0,
        integer(0),
        "The adversarial stage begins with this many steps of the critic alone. They count in "
        "`train.steps`.",
        _LATER,
    ),
    "critic.reencode": Key(
        False,
        boolean,
        "The critic sees generated words through the auto-encoder, as it sees real ones "
        "([why](mcwgan.md#what-the-critic-sees)).",
        _LATER,
    ),
    "critic.shuffled_share": Key(
        0.0,
        number(0, 1, below=True),
        "With `critic.reencode`, this share of the critic's fakes are real targets with their "
        "words shuffled.",
        _LATER,
    ),
    "critic.hardest_of": Key(
        1,
        integer(1, 64),
        "Each negative pair is the one of this many whose sides share the most words.",
        _LATER,
    ),
    "critic.own_source": Key(
        False,
        boolean,
        "Generate from each class's own source. Algorithm 1 uses the positive one for all.",
        _LATER,
    ),
    "gumbel.temperature": Key(0.5, number(0, above=True), "Tau in Eq. 6.", _SAMPLED),
    "gumbel.final_temperature": Key(
        0.0,
        number(0),
        "Anneal to this over the adversarial stage, geometrically. 0 is off.",
        _LATER,
    ),
    "gumbel.straight_through": Key(
        False, boolean, "One-hot samples, with the soft ones' gradient.", _SAMPLED
    ),
    "loss.alpha": Key(1.0, number(0), "The margin in Eq. 4.", may_change=True),
    "loss.beta": Key(
        0.5, number(0, 1), "The weight in Eq. 4. 0 gives a plain WGAN.", may_change=True
    ),
    "loss.adversarial_weight": Key(1.0, number(0), "Of Eq. 4 in the generator's loss.", _LATER),
    "loss.penalty_weight": Key(10.0, number(0), "Lambda in Eq. 8.", _LATER),
    "loss.teacher_forcing": Key(
        False, boolean, "Pre-train the transcoder on the true words, and not on its own samples."
    ),
    "loss.likelihood_weight": Key(
        0.0,
        number(0),
        "Of the transcoder's teacher-forced likelihood in the adversarial stage.",
        _LATER,
    ),
    "loss.pattern_hint": Key(
        0.0,
        number(0, 1, below=True),
        "How much z tells of the target in a likelihood term ([why](mcwgan.md#the-small-recipe)).",
    ),
    "loss.reconstruction_share": Key(
        1.0,
        number(0, 1, above=True),
        "Eq. 1 counts this share of the pairs. Below 1, the likelihood stage reconstructs targets "
        "only.",
    ),
    "loss.code_matching": Key(
        0.0,
        number(0),
        "The weight of the squared distance from the transcoder's code to the encoder's code of "
        "the target.",
    ),
    "train.transcoder_from_encoder": Key(
        False,
        boolean,
        "The likelihood stage begins by copying the encoder's weights into the transcoder. It is "
        "meant for a run with `train.init_from`.",
    ),
    "train.likelihood_steps": Key(
        40_000, integer(0), "Of the stage before the adversarial one. 0 skips it."
    ),
    "train.steps": Key(
        40_000,
        integer(0),
        "Of the adversarial stage. 0 [stops before it](mcwgan.md#ablations).",
        may_change=True,
    ),
    "train.batch_size": Key(
        64,
        integer(1),
        "Pairs of each class in a global batch. Changing it changes the batches.",
        may_change=True,
    ),
    **sorting.KEYS,
    "decode.pattern_scale": Key(
        1.0,
        number(0),
        "Generation multiplies z by this. A lower value gives likelier and less varied outputs.",
        may_change=True,
    ),
    **common_keys.LENGTH_SHAPES_WEIGHTS,
    **optimization.keys(),
    **optimization.keys("generator_optimizer", _LATER),
    **optimization.keys("critic_optimizer", _LATER),
}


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
