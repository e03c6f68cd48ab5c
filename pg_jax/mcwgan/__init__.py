"""The multi-class Wasserstein GAN of An and Liu 2019 (arXiv 1909.13827)."""

from pg_jax.config import Config
from pg_jax.config.registry import register
from pg_jax.decoding.copying import copying_decoder
from pg_jax.errors import UserError
from pg_jax.mcwgan.gan import Gan
from pg_jax.mcwgan.keys import KEYS, check
from pg_jax.mcwgan.steps import Steps
from pg_jax.method import Method
from pg_jax.text.tokenizers import Tokenizer


def build(config: Config, tokenizer: Tokenizer) -> Method:
    if len(tokenizer.languages) > 1:
        raise UserError(
            f"mcwgan learns one language, but the data has {', '.join(tokenizer.languages)}. "
            "Give it same-language pairs, and choose with config.data.languages."
        )
    gan = Gan(config, tokenizer)
    steps = Steps(config, gan)
    decoding = copying_decoder(gan.prefill, gan.next_logits), gan.log_prob
    return Method(steps.init, steps.stages(), *decoding, gan.warm_start, later_networks=("critic",))


register("mcwgan", KEYS, build, check)
