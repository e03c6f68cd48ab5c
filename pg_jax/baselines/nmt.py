"""A Transformer that translates, and paraphrases by round trip: the baseline of Guo et al.

Shapes: B batch, S source, T target, K places in the cache, D width.
"""

from dataclasses import replace
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.baselines import seq2seq
from pg_jax.baselines.encoder_decoder import EncoderDecoder
from pg_jax.config import Config, common_keys
from pg_jax.config.keys import Key, choice
from pg_jax.config.registry import register
from pg_jax.data import feeding
from pg_jax.lm.attention import Context, LayerCache, attend, empty_cache, split_heads
from pg_jax.lm.keys import ARCHITECTURE_KEYS
from pg_jax.lm.transformer import Attention, Block, Mlp, linear, norm
from pg_jax.lm.transformer_config import TransformerConfig, check_heads
from pg_jax.mcwgan.recurrent import is_real
from pg_jax.method import Method
from pg_jax.nn.linear import INIT
from pg_jax.nn.precision import activation_type, use_bfloat16
from pg_jax.parallel import in_step
from pg_jax.text.tokenizers import Tokenizer

KEYS = {
    "model.blocks": Key("gpt2", choice("gpt2", "llama"), "`gpt2` or `llama`."),
    **{key: ARCHITECTURE_KEYS[key] for key in ("model.width", "model.heads", "model.inner_width")},
    **feeding.NOISE_KEYS,
    **seq2seq.KEYS,
    **common_keys.LENGTH_SHAPES_WEIGHTS,
}


class TranslatorState(NamedTuple):
    source: list[LayerCache]  # The source's keys and values, for each decoder layer.
    real_BxS: jax.Array
    written: list[LayerCache]
    position_B: jax.Array


class DecoderBlock(nn.Module):
    config: TransformerConfig

    def setup(self) -> None:
        c = self.config
        self.attention, self.mlp = Attention(c), Mlp(c)
        self.query, self.output = linear(c, c.width, "query"), linear(c, c.width, "output")
        self.key, self.value = (linear(c, c.key_heads * c.key_width, n) for n in ("key", "value"))
        self.norms = [norm(c) for _ in range(3)]
        self.dropout = nn.Dropout(c.dropout, deterministic=False)

    def read(self, source_BxSxD: jax.Array) -> LayerCache:
        heads = self.config.key_heads
        key, value = self.key(source_BxSxD), self.value(source_BxSxD)
        return split_heads(key, heads), split_heads(value, heads)

    def __call__(
        self,
        x_BxTxD: jax.Array,
        positions_BxT: jax.Array,
        source: LayerCache,
        real_BxS: jax.Array,
        written: LayerCache,
    ) -> tuple[jax.Array, LayerCache]:
        written_keys, _ = written
        causal_BxTxK = jnp.arange(written_keys.shape[2]) <= positions_BxT[..., None]
        context = Context.of(self.config, positions_BxT, causal_BxTxK)
        attended, written = self.attention(
            self.norms[0](x_BxTxD), context._replace(cache_index=positions_BxT[:, 0]), written
        )
        x_BxTxD += self.dropout(attended)
        query = split_heads(self.query(self.norms[1](x_BxTxD)), self.config.heads)
        x_BxTxD += self.dropout(
            self.output(attend(query, *source, Context(real_BxS[:, None], None)))
        )
        return x_BxTxD + self.dropout(self.mlp(self.norms[2](x_BxTxD))), written


class Translator(EncoderDecoder):
    config: TransformerConfig  # Its dropout is 0 outside training.

    def setup(self) -> None:
        c = self.config
        self.embedding = self.param("embedding", INIT, (c.vocab_size, c.width))
        # Also with Llama blocks, as attention to the source has no rotary positions.
        self.position_embedding = self.param("position_embedding", INIT, (c.max_length, c.width))
        block = nn.remat(Block, static_argnums=(4,)) if c.remat else Block  # 4 is `train`.
        self.encoder = [block(c) for _ in range(c.layers)]
        decoder_block = nn.remat(DecoderBlock) if c.remat else DecoderBlock
        self.decoder = [decoder_block(c) for _ in range(c.layers)]
        self.encoder_norm, self.decoder_norm = norm(c), norm(c)
        self.dropout = nn.Dropout(c.dropout, deterministic=False)

    def encode(
        self, tokens_BxS: jax.Array, length_B: jax.Array, steps: int, z_BxZ: jax.Array
    ) -> TranslatorState:
        rows, length = tokens_BxS.shape
        positions_1xS, real_BxS = jnp.arange(length)[None], is_real(tokens_BxS, length_B)
        x_BxSxD = self._embed(tokens_BxS, positions_1xS)
        context = Context.of(self.config, positions_1xS, real_BxS[:, None])
        for block in self.encoder:
            x_BxSxD, _ = block(x_BxSxD, context, None, True)
        x_BxSxD = self.encoder_norm(x_BxSxD)
        source = [block.read(x_BxSxD) for block in self.decoder]
        empty = empty_cache(self.config, rows, steps)
        return TranslatorState(source, real_BxS, empty, jnp.zeros(rows, int))

    def decode(
        self, state: TranslatorState, tokens_BxT: jax.Array
    ) -> tuple[jax.Array, TranslatorState]:
        length, written = tokens_BxT.shape[1], []
        positions_BxT = state.position_B[:, None] + jnp.arange(length)
        x_BxTxD = self._embed(tokens_BxT, positions_BxT)
        for block, source, past in zip(self.decoder, state.source, state.written, strict=True):
            x_BxTxD, present = block(x_BxTxD, positions_BxT, source, state.real_BxS, past)
            written.append(present)
        state = state._replace(written=written, position_B=state.position_B + length)
        return self.decoder_norm(x_BxTxD), state

    def readout(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        return features, self.embedding

    def _embed(self, tokens_BxT: jax.Array, positions_BxT: jax.Array) -> jax.Array:
        positions_BxT = jnp.broadcast_to(positions_BxT, tokens_BxT.shape)
        x_BxTxD = in_step.look_up(self.embedding, tokens_BxT)
        x_BxTxD += in_step.look_up(self.position_embedding, positions_BxT)
        return self.dropout(x_BxTxD.astype(activation_type(self.config.bfloat16)))


def check(config: Config) -> None:
    seq2seq.check(config)
    check_heads(config.model.blocks, config.model.width, config.model.heads)


def build(config: Config, tokenizer: Tokenizer) -> Method:
    positions = config.data.max_tokens + 2  # The tag, and the step that reads the end.
    sizes = TransformerConfig(tokenizer.vocab_size, 0, max_length=positions, **config.model)
    bfloat16 = use_bfloat16(config.train.precision)
    model = Translator(replace(sizes, dropout=0.0))
    training_model = Translator(replace(sizes, bfloat16=bfloat16, remat=config.train.remat))
    return seq2seq.Seq2Seq(config, tokenizer, model, training_model).method()


register("nmt", KEYS, build, check)
