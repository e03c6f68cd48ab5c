"""The multi-class Wasserstein GAN of An and Liu 2019. docs/configs.md explains every key."""

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def paper() -> ConfigDict:
    """The paper's system. A star marks a value that the paper does not give."""
    config = pg_config.defaults("mcwgan")
    config.data.train = "tfds:glue/qqp"  # Or, for its other table, tfds:coco_captions.
    config.data.update(max_tokens=20, holdout=4500, both_directions=False)  # * of all labels
    config.tokenizer.update(kind="words", vocab_size=30_000, sample=5_000_000)  # * the size
    config.model.update(
        embedding_width=300,
        hidden=512,
        encoder_layers=2,
        pattern_width=128,
        vectors="",  # The paper used 300-wide GloVe; give its file.
    )
    config.critic.update(
        labels="1,0",
        first_scale=0.3,
        blocks=3,
        block_layers=8,
        growth=20,
        mlp_width=256,  # *
        steps=1,
    )
    config.gumbel.update(temperature=0.5, final_temperature=0.0, straight_through=False)  # *
    config.loss.update(
        alpha=1.0,  # *
        beta=0.5,  # *
        penalty_weight=10.0,  # *
    )
    adam = {  # * all of it
        "name": "adamw",
        "learning_rate": 1e-4,
        "warmup_steps": 0,
        "decay": "constant",
        "b1": 0.5,
        "b2": 0.9,
        "weight_decay": 0.0,
        "clip_norm": 0.0,
    }
    config.optimizer.update(
        adam | {"learning_rate": 1e-3, "b1": 0.9, "b2": 0.999, "clip_norm": 5.0}
    )
    config.generator_optimizer.update(adam)
    config.critic_optimizer.update(adam)
    config.train.likelihood_steps = 40_000  # *
    config.train.steps = 40_000  # *
    config.train.batch_size = 64  # *
    config.train.row_multiple = 64  # On a larger pod, the batch grows to one row a chip.
    config.decode.temperature = 0.0  # Variety comes from z.
    return config.lock()


def _aided() -> ConfigDict:
    """The aids that `small` and `tiny` share. docs/mcwgan.md says why each is there."""
    config = paper()
    config.data.update(train="", both_directions=True)
    config.tokenizer.vocab_size = 8000
    config.model.update(encoder_layers=1, bag_of_words=True)
    config.critic.own_source = True
    config.gumbel.straight_through = True
    config.loss.update(likelihood_weight=1.0, teacher_forcing=True)
    config.optimizer.update(name="muon", decay="linear", b2=0.98, weight_decay=0.01)
    config.generator_optimizer.update(decay="linear", warmup_steps=50)
    config.train.row_multiple = 8
    return config


def small() -> ConfigDict:
    """For two CPU cores."""
    config = _aided()
    config.data.holdout = 2000
    config.tokenizer.update(kind="copying", vocab_size=6000)
    # With the bias, the product with the vocabulary is then 128 wide, which is much faster.
    config.model.update(embedding_width=127, hidden=128, pattern_width=8, attention_width=512)
    config.critic.update(first_scale=0.0625, block_layers=2, growth=16, mlp_width=64)
    config.critic.update(reencode=True, shuffled_share=0.25)
    config.loss.update(pattern_hint=0.6, reconstruction_share=0.25, adversarial_weight=10.0)
    config.optimizer.update(learning_rate=5e-3, warmup_steps=100)
    config.critic_optimizer.learning_rate = 5e-4
    config.train.update(likelihood_steps=4000, steps=400, batch_size=64, checkpoint_every=200)
    config.train.sorted_batches = 8
    config.decode.pattern_scale = 0.6
    return config


def tiny() -> ConfigDict:
    """Learns the built-in toy pairs in about a minute."""
    config = _aided()
    config.data.update(train="toy:pairs", holdout=200, max_tokens=12)
    config.model.update(embedding_width=32, hidden=32, pattern_width=4)
    config.critic.update(first_scale=0.25, blocks=2, block_layers=1, growth=8, mlp_width=32)
    config.loss.pattern_hint = 0.9
    config.optimizer.update(learning_rate=1e-2, warmup_steps=20)
    config.generator_optimizer.learning_rate = 2e-3
    config.critic_optimizer.learning_rate = 2e-3
    config.train.update(likelihood_steps=600, steps=400, batch_size=32, log_every=100)
    config.train.update(eval_every=500, checkpoint_every=550)
    return config


def get_config(variant: str = "small") -> ConfigDict:
    return pg_config.choose_variant(variant, [tiny, small, paper])
