"""The GRU networks of An and Liu 2019: encoder, transcoder and their shared decoder.

Shapes: B batch, T time, E embedding, H hidden, C code, Z pattern, V vocabulary.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.data.store import Sentences
from pg_jax.mcwgan.equations import argmax
from pg_jax.mcwgan.gru import Gru, bidirectional, gru_cell, run_gru
from pg_jax.mcwgan.pointer import Memory, Pointer
from pg_jax.mcwgan.scanning import Matmul, scan_with_matrices
from pg_jax.nn.linear import FAN_IN_INIT, dense
from pg_jax.nn.precision import matmul
from pg_jax.parallel import in_step

# The spread is about that of GloVe, so that words with and without a vector look alike.
EMBEDDING_INIT = nn.initializers.normal(0.4)


@dataclasses.dataclass(frozen=True)
class RecurrentConfig:
    vocab_size: int
    embedding_width: int
    hidden: int
    encoder_layers: int
    pattern_width: int
    bag_of_words: bool = False
    infers_pattern: bool = False
    bfloat16: bool = False  # Rounds the encoders' and the pointer's operands, whatever `dtype`.
    remat: bool = False
    attention_width: int = 0
    dtype: Any = jnp.float32  # Of the activations. Codes and other sums are always float32.


class Code(NamedTuple):
    """A sentence's latent code c."""

    vector_BxC: jax.Array
    bag_BxE: jax.Array  # The sum of its words' embeddings; read only with `bag_of_words`.
    memory: Memory | None = None  # Only the transcoder's has one, and only with attention.


class DecoderState(NamedTuple):
    hidden_BxH: jax.Array
    code_gates_Bx3H: jax.Array  # The code's share of every step's input projection.
    unsaid_BxE: jax.Array  # The bag of words, less those written so far.
    memory: Memory | None


class Decoded(NamedTuple):
    """The decoder's states, and the features from which each step's logits are made."""

    states_BxTxH: jax.Array
    features_BxTxE: jax.Array


class Term(NamedTuple):
    """A term of a likelihood loss: each row's weight times -log p_dec(sentence | code)."""

    code: Code
    sentences: Sentences
    weight_B: jax.Array


def is_real(tokens_BxT: jax.Array, length_B: jax.Array) -> jax.Array:
    return jnp.arange(tokens_BxT.shape[1]) < length_B[:, None]


def readout_with_bias(
    features: jax.Array, embedding_VxE: jax.Array, bias_V: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns two factors whose product is `features @ embedding.T + bias`."""
    return (
        jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1),
        jnp.concatenate([embedding_VxE, bias_V[:, None]], axis=-1),
    )


class Encoder(nn.Module):
    """Bidirectional GRU layers, pooled by inner attention (Liu et al. 2016)."""

    config: RecurrentConfig

    @nn.compact
    def __call__(self, x_BxTxD: jax.Array, real_BxT: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the pooled vector, and each word's state."""
        c = self.config
        x_BxTxD = x_BxTxD.astype(c.dtype)
        for layer in range(c.encoder_layers):
            forward = Gru(x_BxTxD.shape[-1], c.hidden, name=f"forward_{layer}")
            backward = Gru(x_BxTxD.shape[-1], c.hidden, name=f"backward_{layer}")
            x_BxTxD = bidirectional(forward, backward, x_BxTxD, real_BxT, c.bfloat16, c.remat)

        real_BxTx1 = real_BxT[..., None].astype(jnp.float32)
        mean_BxD = jnp.sum(x_BxTxD * real_BxTx1, axis=1) / jnp.maximum(real_BxTx1.sum(axis=1), 1)
        keys_BxTxH = dense(c.hidden, c.bfloat16, name="attention_state")(x_BxTxD)
        keys_BxTxH += dense(c.hidden, name="attention_mean")(mean_BxD.astype(c.dtype))[:, None]
        query_H = self.param("attention_query", nn.initializers.normal(c.hidden**-0.5), (c.hidden,))
        scores_BxT = jnp.where(real_BxT, jnp.tanh(keys_BxTxH) @ query_H, -1e30)
        return jnp.sum(jax.nn.softmax(scores_BxT)[..., None] * x_BxTxD, axis=1), x_BxTxD


class Decoder(nn.Module):
    """One GRU layer. The code sets its first state and joins every step's input."""

    config: RecurrentConfig

    def setup(self) -> None:
        c = self.config
        parts = 2 if c.bag_of_words else 1
        self.first_state = dense(c.hidden)
        self.code_gates = dense(3 * c.hidden)
        self.gru = Gru(parts * c.embedding_width, c.hidden)
        self.output = self.param("kernel", FAN_IN_INIT, (c.hidden, parts * c.embedding_width))
        if c.attention_width:
            self.pointer = Pointer(c.hidden, c.embedding_width, c.attention_width, c.bfloat16)

    def matrices(self) -> list[jax.Array]:
        """Those that `step` multiplies by."""
        pointers = self.pointer.matrices() if self.config.attention_width else []
        return [self.gru.input, self.gru.recurrent, self.output, *pointers]

    def start(self, code: Code) -> DecoderState:
        vector_BxC = code.vector_BxC.astype(self.config.dtype)
        gates_Bx3H = self.code_gates(vector_BxC) + self.gru.bias
        hidden_BxH = jnp.tanh(self.first_state(vector_BxC))
        return DecoderState(hidden_BxH, gates_Bx3H, code.bag_BxE, code.memory)

    def step(
        self, state: DecoderState, word_BxE: jax.Array, times: Matmul = matmul
    ) -> tuple[DecoderState, jax.Array]:
        """Reads the last word, zero at the start. Returns features for the next word's logits."""
        unsaid_BxE = state.unsaid_BxE - word_BxE
        gates_Bx3H = times(self._inputs(word_BxE, unsaid_BxE), self.gru.input)
        gates_Bx3H += state.code_gates_Bx3H
        hidden_gates_Bx3H = times(state.hidden_BxH, self.gru.recurrent)
        hidden_BxH = gru_cell(state.hidden_BxH, gates_Bx3H, hidden_gates_Bx3H)
        state = state._replace(hidden_BxH=hidden_BxH, unsaid_BxE=unsaid_BxE)
        features_BxE = self._features(times(hidden_BxH, self.output), unsaid_BxE)
        if state.memory:
            features_BxE += self.pointer(state.memory, hidden_BxH[:, None], times)[:, 0]
        return state, features_BxE

    def __call__(self, code: Code, words_BxTxE: jax.Array) -> Decoded:
        """Reads the true words, and predicts each word and then the end (teacher forcing)."""
        c, state = self.config, self.start(code)
        read_BxTxE = jnp.pad(words_BxTxE, [(0, 0), (1, 0), (0, 0)])
        unsaid_BxTxE = state.unsaid_BxE[:, None] - jnp.cumsum(read_BxTxE, axis=1)
        gates_BxTx3H = matmul(self._inputs(read_BxTxE, unsaid_BxTxE), self.gru.input, c.bfloat16)
        gates_TxBx3H = (gates_BxTx3H.swapaxes(0, 1) + state.code_gates_Bx3H).astype(c.dtype)
        all_TxB = jnp.ones(gates_TxBx3H.shape[:2], bool)
        hidden_TxBxH = run_gru(self.gru.recurrent, state.hidden_BxH, gates_TxBx3H, all_TxB, c.remat)
        hidden_BxTxH = hidden_TxBxH.swapaxes(0, 1)
        features_BxTxE = self._features(matmul(hidden_BxTxH, self.output), unsaid_BxTxE)
        return Decoded(hidden_BxTxH, features_BxTxE)

    def _inputs(self, word: jax.Array, unsaid: jax.Array) -> jax.Array:
        inputs = jnp.concatenate([word, unsaid], axis=-1) if self.config.bag_of_words else word
        return inputs.astype(self.config.dtype)

    def _features(self, projected: jax.Array, unsaid: jax.Array) -> jax.Array:
        features = projected.astype(jnp.float32)
        if self.config.bag_of_words:
            features, gate = jnp.split(features, 2, axis=-1)
            features += 2 * nn.sigmoid(gate) * unsaid
        return (features * 2 * self.config.embedding_width**-0.5).astype(self.config.dtype)


class Generator(nn.Module):
    """The auto-encoder and the transcoder. One embedding serves every input and the output."""

    config: RecurrentConfig

    def setup(self) -> None:
        c = self.config
        self.embedding = self.param("embedding", EMBEDDING_INIT, (c.vocab_size, c.embedding_width))
        self.word_bias = self.param("word_bias", nn.initializers.zeros, (c.vocab_size,))
        self.encoder, self.transcoder, self.decoder = Encoder(c), Encoder(c), Decoder(c)
        if c.infers_pattern:
            self.pattern = nn.Dense(c.pattern_width, use_bias=False)

    def __call__(self, tokens_BxT: jax.Array, length_B: jax.Array) -> None:
        """Touches every weight, for `init`."""
        code = self.encode(tokens_BxT, length_B)
        z_BxZ = jnp.zeros((len(length_B), self.config.pattern_width))
        self.teacher_force(self.transcode(tokens_BxT, length_B, z_BxZ), tokens_BxT)
        if self.config.infers_pattern:
            self.infer_pattern(code, code)

    def encode(self, tokens_BxT: jax.Array, length_B: jax.Array) -> Code:
        """Computes An and Liu's enc(x)."""
        words_BxTxE, real_BxT = self._embed(tokens_BxT, length_B)
        return Code(self.encoder(words_BxTxE, real_BxT)[0], words_BxTxE.sum(axis=1))

    def autoencode(self, words_BxTxE: jax.Array, length_B: jax.Array) -> Decoded:
        """Computes dec(enc(x)) from embeddings, which may be mixes of several words'."""
        real_BxT = is_real(words_BxTxE, length_B)
        words_BxTxE *= real_BxT[..., None]
        code = Code(self.encoder(words_BxTxE, real_BxT)[0], words_BxTxE.sum(axis=1))
        return self.decoder(code, words_BxTxE)

    def transcode(self, tokens_BxT: jax.Array, length_B: jax.Array, z_BxZ: jax.Array) -> Code:
        """Computes An and Liu's trs(x | z), with z joined to each token."""
        words_BxTxE, real_BxT = self._embed(tokens_BxT, length_B)
        z_BxTxZ = jnp.repeat(z_BxZ[:, None], tokens_BxT.shape[1], axis=1)
        inputs_BxTxD = jnp.concatenate([words_BxTxE, z_BxTxZ], axis=-1)
        vector_BxC, states_BxTxC = self.transcoder(inputs_BxTxD, real_BxT)
        code = Code(vector_BxC, words_BxTxE.sum(axis=1))
        if not self.config.attention_width:
            return code
        memory = self.decoder.pointer.remember(states_BxTxC, words_BxTxE, real_BxT)
        return code._replace(memory=memory)

    def infer_pattern(self, source: Code, target: Code) -> jax.Array:
        """Describes how the target differs from the source, as a vector as long as a typical z."""
        pattern_BxZ = self.pattern(target.vector_BxC - source.vector_BxC)
        return pattern_BxZ * jax.lax.rsqrt(jnp.mean(pattern_BxZ**2, axis=1, keepdims=True) + 1e-6)

    def teacher_force(self, code: Code, tokens_BxT: jax.Array) -> Decoded:
        """Computes An and Liu's dec(c) on the true words, for T + 1 steps."""
        decoded = self.decoder(code, in_step.look_up(self.embedding, tokens_BxT))
        return self.attend(decoded, code.memory)

    def attend(self, decoded: Decoded, memory: Memory | None) -> Decoded:
        """The states do not depend on attention, so it can be added after them."""
        if not memory:
            return decoded
        states_BxTxH, features_BxTxE = decoded
        return Decoded(states_BxTxH, features_BxTxE + self.decoder.pointer(memory, states_BxTxH))

    def free_run(
        self, code: Code, steps: int, choose: Callable[[jax.Array, jax.Array], jax.Array]
    ) -> tuple[Decoded, jax.Array, jax.Array]:
        """Computes dec(c) on its own output. Also returns each step's top token, and its mix.

        `choose(logits, step)` weighs the vocabulary; that mix of embeddings is read next.
        """
        c = self.config
        _, table_VxF = self.readout(code.bag_BxE)
        table_FxV = table_VxF.T

        def step(times: Matmul, carry: tuple[DecoderState, jax.Array], i: jax.Array) -> Any:
            state, features_BxE = self.decoder.step(*carry, times)
            features_BxF, _ = self.readout(features_BxE)
            weights_BxV = choose(times(features_BxF, table_FxV), i)
            word_BxE = times(weights_BxV, table_VxF)[:, : c.embedding_width].astype(jnp.float32)
            decoded = Decoded(state.hidden_BxH.astype(c.dtype), features_BxE)
            return (state, word_BxE), (decoded, argmax(weights_BxV), word_BxE)

        start = self.decoder.start(code), jnp.zeros_like(code.bag_BxE)
        matrices = [*self.decoder.matrices(), table_FxV, table_VxF]
        outputs = scan_with_matrices(step, matrices, start, jnp.arange(steps), c.dtype, c.remat)
        return jax.tree.map(lambda array: array.swapaxes(0, 1), outputs)

    def begin(self, code: Code) -> tuple[jax.Array, DecoderState]:
        state, features_BxE = self.decoder.step(self.decoder.start(code), 0 * code.bag_BxE)
        return self.logits(features_BxE), state

    def advance(self, state: DecoderState, token_B: jax.Array) -> tuple[jax.Array, DecoderState]:
        state, features_BxE = self.decoder.step(state, self.embedding[token_B])
        return self.logits(features_BxE), state

    def logits(self, features: jax.Array) -> jax.Array:
        return features @ self.embedding.T + self.word_bias

    def readout(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        return readout_with_bias(features, self.embedding, self.word_bias)

    def _embed(self, tokens_BxT: jax.Array, length_B: jax.Array) -> tuple[jax.Array, jax.Array]:
        real_BxT = is_real(tokens_BxT, length_B)
        return in_step.look_up(self.embedding, tokens_BxT) * real_BxT[..., None], real_BxT
