"""A Transformer that translates, and paraphrases by round trip: the baseline of Guo et al."""

from dataclasses import replace

from pg_jax.config import Config, choice, integer, number
from pg_jax.data import feeding
from pg_jax.lm.transformer_config import TransformerConfig, check_heads
from pg_jax.method import Method
from pg_jax.methods import _seq2seq
from pg_jax.models.translator import Translator
from pg_jax.nn.precision import use_bfloat16
from pg_jax.text.tokenizers import Tokenizer

RULES = {
    "model.blocks": choice("gpt2", "llama"),
    "model.layers": integer(1),
    "model.width": integer(1),
    "model.heads": integer(1),
    "model.inner_width": integer(1),
    "model.dropout": number(0, 1, below=True),
    **feeding.NOISE_RULES,
    **_seq2seq.RULES,
}
SIZE_KEYS = ("data.max_tokens",)  # Each position has an embedding.


def check(config: Config) -> None:
    _seq2seq.check(config)
    check_heads(config.model.blocks, config.model.width, config.model.heads)


def build(config: Config, tokenizer: Tokenizer) -> Method:
    positions = config.data.max_tokens + 2  # The tag, and the step that reads the end.
    sizes = TransformerConfig(tokenizer.vocab_size, 0, max_length=positions, **config.model)
    bfloat16 = use_bfloat16(config.train.precision)
    model = Translator(replace(sizes, dropout=0.0))
    training_model = Translator(replace(sizes, bfloat16=bfloat16, remat=config.train.remat))
    return _seq2seq.Seq2Seq(config, tokenizer, model, training_model).method()
