"""Adversarial NMT (Wu et al. 2018), on the GAN's data. docs/configs.md explains the keys."""

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def paper() -> ConfigDict:
    """An and Liu give no settings for it. A star marks a value of ours."""
    config = pg_config.baseline("adversarial_nmt", "mcwgan:paper")
    config.model.update(layers=1, embedding_width=300, hidden=512)  # *
    config.model.update(dropout=0.3)  # *
    config.adversary.update(channels=20, mlp_width=20)  # *
    config.loss.update(likelihood_share=0.5)
    config.generator_optimizer.update(config.optimizer.to_dict() | {"learning_rate": 1e-4})  # *
    config.adversary_optimizer.update(config.optimizer.to_dict())  # *
    config.train.update(likelihood_steps=30_000, adversary_steps=2000, steps=10_000)  # *
    config.train.update(batch_tokens=2688, real_token_share=0.0)  # * 64 pairs
    config.train.sorted_batches = 8
    config.decode.update(beams=4, temperature=1.0)  # *
    return config.lock()


def small() -> ConfigDict:
    config = pg_config.scaled_like(paper(), "mcwgan:small")
    config.model.update(embedding_width=128, hidden=128, dropout=0.1)
    config.generator_optimizer.decay = "linear"
    config.train.update(likelihood_steps=4000, adversary_steps=200, steps=400)
    return config


def tiny() -> ConfigDict:
    config = pg_config.scaled_like(small(), "mcwgan:tiny")
    config.model.update(embedding_width=16, hidden=32, dropout=0.0)
    config.adversary.channels = 8
    config.train.update(likelihood_steps=400, adversary_steps=50, steps=100, batch_tokens=704)
    config.train.sorted_batches = 0
    return config


def get_config(variant: str = "small") -> ConfigDict:
    return pg_config.choose_variant(variant, [tiny, small, paper])
