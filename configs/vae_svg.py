"""The VAE-SVG of Gupta et al. 2018, on the GAN's data. docs/configs.md explains the keys."""

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def paper() -> ConfigDict:
    """Gupta et al.'s sizes. A star marks a value of ours."""
    config = pg_config.baseline("vae_svg", "mcwgan:paper")
    config.model.update(layers=2, embedding_width=300, hidden=600, latent_width=1100)
    config.model.update(dropout=0.3)  # *
    config.loss.update(annealing_steps=10_000, word_dropout=0.25)  # *
    config.train.update(steps=40_000, batch_tokens=2688, real_token_share=0.0)  # * 64 pairs
    config.train.sorted_batches = 8
    config.decode.temperature = 0.0  # Variety comes from z.
    return config.lock()


def small() -> ConfigDict:
    config = pg_config.scaled_like(paper(), "mcwgan:small")
    config.model.update(embedding_width=128, hidden=256, latent_width=32, dropout=0.1)
    config.loss.annealing_steps = 2000
    config.train.steps = 4400
    return config


def tiny() -> ConfigDict:
    config = pg_config.scaled_like(small(), "mcwgan:tiny")
    config.model.update(layers=1, embedding_width=32, hidden=48, latent_width=4, dropout=0.0)
    config.loss.update(annealing_steps=1000, word_dropout=0.1)
    config.train.update(steps=800, batch_tokens=704)
    config.train.sorted_batches = 0
    return config


def get_config(variant: str = "small") -> ConfigDict:
    return pg_config.choose_variant(variant, [tiny, small, paper])
