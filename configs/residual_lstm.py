"""The residual LSTM of Prakash et al. 2016, on the GAN's data. docs/configs.md has the keys."""

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def paper() -> ConfigDict:
    """As An and Liu ran it. A star marks a value that they do not give."""
    config = pg_config.baseline("residual_lstm", "mcwgan:paper")
    config.model.update(layers=2, embedding_width=300, hidden=512)  # * the widths
    config.model.update(dropout=0.3)  # *
    config.train.update(steps=40_000, batch_tokens=2688, real_token_share=0.0)  # * 64 pairs
    config.train.sorted_batches = 8
    config.decode.update(beams=10, temperature=1.0)  # *
    return config.lock()


def small() -> ConfigDict:
    config = pg_config.scaled_like(paper(), "mcwgan:small")
    config.model.update(embedding_width=128, hidden=256, dropout=0.1)
    config.train.steps = 4400
    return config


def tiny() -> ConfigDict:
    config = pg_config.scaled_like(small(), "mcwgan:tiny")
    config.model.update(embedding_width=32, hidden=48, dropout=0.0)
    config.train.update(steps=600, batch_tokens=704)
    config.train.sorted_batches = 0
    return config


def get_config(variant: str = "small") -> ConfigDict:
    return pg_config.choose_variant(variant, [tiny, small, paper])
