"""The names for a method, a model or a loss of your own. They keep working in later releases.

docs/guides/extending.md has an example of each.
"""

from pg_jax.baselines.encoder_decoder import WordModel
from pg_jax.baselines.seq2seq import WORD_MODEL_KEYS, Seq2Seq, word_models
from pg_jax.config.keys import Key, boolean, choice, integer, number, text
from pg_jax.config.registry import register
from pg_jax.decoding.copying import copying_decoder
from pg_jax.lm import build as build_lm
from pg_jax.lm.keys import KEYS as LM_KEYS
from pg_jax.lm.keys import check as check_lm
from pg_jax.lm.model import LanguageModel
from pg_jax.lm.transformer import Transformer
from pg_jax.method import Decoder, Method, Stage, State, average
from pg_jax.nn.optimization import Optimizer

__all__ = [
    "LM_KEYS",
    "WORD_MODEL_KEYS",
    "Decoder",
    "Key",
    "LanguageModel",
    "Method",
    "Optimizer",
    "Seq2Seq",
    "Stage",
    "State",
    "Transformer",
    "WordModel",
    "average",
    "boolean",
    "build_lm",
    "check_lm",
    "choice",
    "copying_decoder",
    "integer",
    "number",
    "register",
    "text",
    "word_models",
]
