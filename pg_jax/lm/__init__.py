"""The multilingual language model of Guo et al. 2019 (arXiv 1911.03597)."""

from pg_jax.config import Config
from pg_jax.config.registry import register
from pg_jax.lm.decoding import Decoding, decoder
from pg_jax.lm.keys import KEYS, check
from pg_jax.lm.model import QUANTIZED, LanguageModel
from pg_jax.method import Method
from pg_jax.text.tokenizers import Tokenizer


def build(
    config: Config, tokenizer: Tokenizer, kind: type[LanguageModel] = LanguageModel
) -> Method:
    lm = kind(config, tokenizer)
    return Method(
        lm.init,
        tuple(lm.stage(name, steps) for name, steps in lm.stage_steps.items()),
        decoder(lm),
        Decoding(lm).log_prob,
        quantized_weights=QUANTIZED,
        scans_layers=True,
    )


register("lm", KEYS, build, check)
