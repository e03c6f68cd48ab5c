"""The multilingual language model of Guo et al. 2019 (arXiv 1911.03597)."""

from pg_jax.config import Config
from pg_jax.config.registry import register
from pg_jax.decoding.search import SharedPrompt
from pg_jax.lm import difference
from pg_jax.lm.decoding import Decoder
from pg_jax.lm.keys import KEYS, check
from pg_jax.lm.model import QUANTIZED, LanguageModel
from pg_jax.method import Method
from pg_jax.text.tokenizers import Tokenizer


def build(
    config: Config, tokenizer: Tokenizer, kind: type[LanguageModel] = LanguageModel
) -> Method:
    lm = kind(config, tokenizer)
    decoder = Decoder(lm)
    return Method(
        lm.init,
        tuple(lm.stage(name, steps) for name, steps in lm.stage_steps.items()),
        decoder.prefill,
        decoder.next_logits,
        lm.log_prob,
        shared_prompt=SharedPrompt(
            decoder.read_prompt,
            decoder.start_samples,
            decoder.start_beams,
            decoder.next_beam_logits,
        ),
        quantized_weights=QUANTIZED,
        difference_tag=lambda asked: lm.layout.tags[difference.asked_level(asked)],
        scans_layers=True,
    )


register("lm", KEYS, build, check)
