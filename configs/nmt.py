"""Round-trip translation, on the language model's data. docs/configs.md explains the keys."""

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def paper() -> ConfigDict:
    """Guo et al. say only that it is a Transformer. This is the base one, through Chinese."""
    config = pg_config.baseline("nmt", "lm:paper")
    config.data.update(monolingual="", languages="en,zh")
    config.model.update(blocks="gpt2", layers=6, width=512, heads=8)
    config.model.update(inner_width=2048, dropout=0.1)
    config.optimizer.update(learning_rate=7e-4, warmup_steps=4000, b2=0.98)
    config.train.update(steps=200_000, batch_tokens=131_072, real_token_share=0.88)
    config.decode.via = "auto"
    return config.lock()


def small() -> ConfigDict:
    config = pg_config.scaled_like(paper(), "lm:small")
    config.model.update(blocks="llama", layers=2, width=192, heads=4, inner_width=512, dropout=0.0)
    config.train.update(steps=4800, batch_tokens=4096)
    config.decode.update(top_k=10, temperature=0.8)
    return config


def tiny() -> ConfigDict:
    config = pg_config.scaled_like(small(), "lm:tiny")
    config.model.update(layers=1, width=64, inner_width=96)
    config.optimizer.learning_rate = 4e-3
    config.train.update(steps=1600, batch_tokens=1024, real_token_share=0.0)
    return config


def get_config(variant: str = "small") -> ConfigDict:
    return pg_config.choose_variant(variant, [tiny, small, paper])
