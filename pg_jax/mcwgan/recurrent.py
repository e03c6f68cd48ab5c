"""The GRU networks of An and Liu 2019: encoder, transcoder and their shared decoder.

Shapes: B batch, T time, E embedding, H hidden, C code, Z pattern, V vocabulary.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.mcwgan.pointer import Memory, Pointer
from pg_jax.nn.precision import matmul

# The spread is about that of GloVe, so that words with and without a vector look alike.
EMBEDDING_INIT = nn.initializers.normal(0.4)
KERNEL_INIT = nn.initializers.lecun_normal()


@dataclasses.dataclass(frozen=True)
class RecurrentConfig:
    vocab_size: int
    embedding_width: int
    hidden: int
    encoder_layers: int
    pattern_width: int
    bag_of_words: bool = False
    infers_pattern: bool = False
    bfloat16: bool = False
    remat: bool = False
    attention_width: int = 0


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


class Written(NamedTuple):
    """At each step of a free run: the word with the most weight, and the mix of embeddings."""

    tokens_BxT: jax.Array
    words_BxTxE: jax.Array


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


def gru_cell(hidden: jax.Array, input_gates: jax.Array, recurrent: jax.Array) -> jax.Array:
    """Takes one step. A caller can make the input's projection for all steps at once."""
    input_r, input_u, input_n = jnp.split(input_gates, 3, axis=-1)
    hidden_r, hidden_u, hidden_n = jnp.split(hidden @ recurrent, 3, axis=-1)
    reset, update = nn.sigmoid(input_r + hidden_r), nn.sigmoid(input_u + hidden_u)
    return update * hidden + (1 - update) * jnp.tanh(input_n + reset * hidden_n)


def scan(step: Callable, start: Any, inputs: Any, remat: bool, reverse: bool = False) -> Any:
    """Returns the last carry and all outputs. With `remat`, a gradient keeps only the carries."""
    step = jax.checkpoint(step, prevent_cse=False) if remat else step
    return jax.lax.scan(step, start, inputs, reverse=reverse)


class Dense(nn.Module):
    features: int
    bfloat16: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", KERNEL_INIT, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return matmul(x, kernel, self.bfloat16) + bias


class Gru(nn.Module):
    input_width: int
    hidden: int
    bfloat16: bool = False
    remat: bool = False

    def setup(self) -> None:
        # Plain arrays, not submodules, so that they can be used inside `jax.lax.scan`.
        gates = 3 * self.hidden
        self.input = self.param("input_kernel", KERNEL_INIT, (self.input_width, gates))
        self.recurrent = self.param("kernel", nn.initializers.orthogonal(), (self.hidden, gates))
        self.bias = self.param("bias", nn.initializers.zeros, (gates,))

    def __call__(self, x_TxBxD: jax.Array, real_TxB: jax.Array, reverse: bool) -> jax.Array:
        """Returns every step's state, from zero. Padding leaves the state as it is."""

        def step(hidden_BxH: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            gates_Bx3H, real_B = inputs
            new_BxH = gru_cell(hidden_BxH, gates_Bx3H, self.recurrent)
            return (jnp.where(real_B[:, None], new_BxH, hidden_BxH),) * 2

        gates_TxBx3H = matmul(x_TxBxD, self.input, self.bfloat16) + self.bias
        start_BxH = jnp.zeros((x_TxBxD.shape[1], self.hidden))
        _, states_TxBxH = scan(step, start_BxH, (gates_TxBx3H, real_TxB), self.remat, reverse)
        return states_TxBxH


class Encoder(nn.Module):
    """Bidirectional GRU layers, pooled by inner attention (Liu et al. 2016)."""

    config: RecurrentConfig

    @nn.compact
    def __call__(self, x_BxTxD: jax.Array, real_BxT: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the pooled vector, and each word's state."""
        c = self.config
        x_TxBxD, real_TxB = x_BxTxD.swapaxes(0, 1), real_BxT.T
        for layer in range(c.encoder_layers):
            directions = [
                Gru(x_TxBxD.shape[-1], c.hidden, c.bfloat16, c.remat, name=f"{name}_{layer}")(
                    x_TxBxD, real_TxB, reverse=name == "backward"
                )
                for name in ("forward", "backward")
            ]
            x_TxBxD = jnp.concatenate(directions, axis=-1)

        real_TxBx1 = real_TxB[..., None]
        mean_BxD = jnp.sum(x_TxBxD * real_TxBx1, axis=0) / jnp.maximum(real_TxBx1.sum(axis=0), 1)
        keys_TxBxH = Dense(c.hidden, c.bfloat16, name="attention_state")(x_TxBxD)
        keys_TxBxH += Dense(c.hidden, name="attention_mean")(mean_BxD)
        query_H = self.param("attention_query", nn.initializers.normal(c.hidden**-0.5), (c.hidden,))
        scores_TxB = jnp.where(real_TxB, jnp.tanh(keys_TxBxH) @ query_H, -1e30)
        pooled_BxD = jnp.sum(jax.nn.softmax(scores_TxB, axis=0)[..., None] * x_TxBxD, axis=0)
        return pooled_BxD, x_TxBxD.swapaxes(0, 1)


class Decoder(nn.Module):
    """One GRU layer. The code sets its first state and joins every step's input."""

    config: RecurrentConfig

    def setup(self) -> None:
        c = self.config
        parts = 2 if c.bag_of_words else 1
        self.first_state = Dense(c.hidden)
        self.code_gates = Dense(3 * c.hidden)
        self.gru = Gru(parts * c.embedding_width, c.hidden)
        self.output = self.param("kernel", KERNEL_INIT, (c.hidden, parts * c.embedding_width))
        if c.attention_width:
            self.pointer = Pointer(c.hidden, c.embedding_width, c.attention_width, c.bfloat16)

    def start(self, code: Code) -> DecoderState:
        gates_Bx3H = self.code_gates(code.vector_BxC) + self.gru.bias
        hidden_BxH = jnp.tanh(self.first_state(code.vector_BxC))
        return DecoderState(hidden_BxH, gates_Bx3H, code.bag_BxE, code.memory)

    def step(self, state: DecoderState, word_BxE: jax.Array) -> tuple[DecoderState, jax.Array]:
        """Reads the last word, zero at the start. Returns features for the next word's logits."""
        unsaid_BxE = state.unsaid_BxE - word_BxE
        gates_Bx3H = self._inputs(word_BxE, unsaid_BxE) @ self.gru.input + state.code_gates_Bx3H
        hidden_BxH = gru_cell(state.hidden_BxH, gates_Bx3H, self.gru.recurrent)
        state = state._replace(hidden_BxH=hidden_BxH, unsaid_BxE=unsaid_BxE)
        features_BxE = self._features(hidden_BxH, unsaid_BxE)
        if state.memory:
            features_BxE += self.pointer(state.memory, hidden_BxH[:, None])[:, 0]
        return state, features_BxE

    def __call__(self, code: Code, words_BxTxE: jax.Array) -> Decoded:
        """Reads the true words, and predicts each word and then the end (teacher forcing)."""
        state = self.start(code)
        read_TxBxE = jnp.pad(words_BxTxE.swapaxes(0, 1), [(1, 0), (0, 0), (0, 0)])
        unsaid_TxBxE = state.unsaid_BxE - jnp.cumsum(read_TxBxE, axis=0)
        inputs = self._inputs(read_TxBxE, unsaid_TxBxE)
        gates_TxBx3H = matmul(inputs, self.gru.input, self.config.bfloat16) + state.code_gates_Bx3H
        _, hidden_TxBxH = scan(
            lambda hidden, gates: 2 * (gru_cell(hidden, gates, self.gru.recurrent),),
            state.hidden_BxH,
            gates_TxBx3H,
            self.config.remat,
        )
        features_TxBxE = self._features(hidden_TxBxH, unsaid_TxBxE)
        decoded = Decoded(hidden_TxBxH.swapaxes(0, 1), features_TxBxE.swapaxes(0, 1))
        return self.attend(decoded, code.memory)

    def attend(self, decoded: Decoded, memory: Memory | None) -> Decoded:
        """The states do not depend on attention, so it can be added after them."""
        if not memory:
            return decoded
        states_BxTxH, features_BxTxE = decoded
        return Decoded(states_BxTxH, features_BxTxE + self.pointer(memory, states_BxTxH))

    def _inputs(self, word: jax.Array, unsaid: jax.Array) -> jax.Array:
        return jnp.concatenate([word, unsaid], axis=-1) if self.config.bag_of_words else word

    def _features(self, hidden: jax.Array, unsaid: jax.Array) -> jax.Array:
        features = hidden @ self.output
        if self.config.bag_of_words:
            features, gate = jnp.split(features, 2, axis=-1)
            features += 2 * nn.sigmoid(gate) * unsaid
        return features * 2 * self.config.embedding_width**-0.5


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
        return self.decoder(code, self.embedding[tokens_BxT])

    def attend(self, decoded: Decoded, memory: Memory | None) -> Decoded:
        return self.decoder.attend(decoded, memory)

    def free_run(
        self, code: Code, steps: int, choose: Callable[[jax.Array, jax.Array], jax.Array]
    ) -> tuple[Decoded, Written]:
        """Computes dec(c) on its own output.

        `choose(logits, step)` weighs the vocabulary; that mix of embeddings is read next.
        """

        def step(carry: tuple[DecoderState, jax.Array], i: jax.Array) -> tuple[tuple, tuple]:
            state, features_BxE = self.decoder.step(*carry)
            weights_BxV = choose(self.logits(features_BxE), i)
            word_BxE = weights_BxV @ self.embedding
            written = Written(weights_BxV.argmax(axis=-1), word_BxE)
            return (state, word_BxE), (Decoded(state.hidden_BxH, features_BxE), written)

        start = self.decoder.start(code), jnp.zeros_like(code.bag_BxE)
        _, outputs = scan(step, start, jnp.arange(steps), self.config.remat)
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
        return self.embedding[tokens_BxT] * real_BxT[..., None], real_BxT
