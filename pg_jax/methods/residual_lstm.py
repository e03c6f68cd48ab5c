"""The stacked residual LSTM of Prakash et al. 2016, a baseline of An and Liu's."""

from pg_jax.config import Config
from pg_jax.method import Method
from pg_jax.methods import _seq2seq
from pg_jax.models.lstm import ResidualLstm
from pg_jax.text.tokenizers import Tokenizer

RULES = _seq2seq.WORD_MODEL_RULES | _seq2seq.SORTING_RULES
check = _seq2seq.check


def build(config: Config, tokenizer: Tokenizer) -> Method:
    models = _seq2seq.word_models(ResidualLstm, config, tokenizer)
    return _seq2seq.Seq2Seq(config, tokenizer, *models).method()
