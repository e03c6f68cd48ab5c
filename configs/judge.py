"""A judge of paraphrases, tuned on pairs labelled right or wrong. docs/checking.md describes it."""

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def ready() -> ConfigDict:
    """The first stage of `ready:judge`, from the plain entailment model."""
    config = pg_config.defaults("judge")
    config.data.update(both_directions=False, holdout=1000)
    config.optimizer.update(learning_rate=4e-4, warmup_steps=30, decay="linear", clip_norm=1.0)
    config.optimizer.b2 = 0.98
    config.train.update(steps=1340, batch_size=24, log_every=50)
    config.train.update(eval_every=670, checkpoint_every=200, keep_best="none")
    config.decode.min_confidence = 0.78
    return config.lock()


def adapt() -> ConfigDict:
    """Trains `ready:judge` further, on your labels."""
    config = ready()
    config.optimizer.update(learning_rate=1e-4, warmup_steps=5)
    config.train.update(init_from="ready:judge", steps=100, log_every=10)
    config.train.update(eval_every=25, checkpoint_every=50, keep_best="loss")
    return config


def get_config(variant: str = "adapt") -> ConfigDict:
    return pg_config.choose_variant(variant, [ready, adapt])
