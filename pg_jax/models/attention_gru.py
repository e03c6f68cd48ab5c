"""The networks of Wu et al. 2018: an attention GRU (Bahdanau et al. 2015), and its adversary.

Shapes: B batch, S source, T time, E embedding, H hidden, C channels.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.mcwgan.critic import max_pool
from pg_jax.mcwgan.gru import Gru, bidirectional, gru_cell
from pg_jax.mcwgan.recurrent import Dense, is_real
from pg_jax.mcwgan.scanning import scan
from pg_jax.models.seq2seq import WordModel


class AttentionState(NamedTuple):
    hidden_BxH: jax.Array
    keys_BxSxH: jax.Array
    annotations_BxSx2H: jax.Array
    real_BxS: jax.Array


class AttentionGru(WordModel):
    """`layers` bidirectional GRUs encode, and one GRU decodes."""

    def setup(self) -> None:
        super().setup()
        widths = [self.embedding_width] + [2 * self.hidden] * (self.layers - 1)
        self.forward = [Gru(width, self.hidden) for width in widths]
        self.backward = [Gru(width, self.hidden) for width in widths]
        self.first_state, self.keys = Dense(self.hidden), Dense(self.hidden, self.bfloat16)
        self.word_gates = Dense(3 * self.hidden, self.bfloat16)
        self.gru = Gru(2 * self.hidden, self.hidden)  # Its input is the context.
        square = self.hidden, self.hidden
        self.query = self.param("query_kernel", nn.initializers.lecun_normal(), square)
        self.weigh = self.param("weigh", nn.initializers.normal(self.hidden**-0.5), (self.hidden,))
        self.output = Dense(self.embedding_width, self.bfloat16)

    def encode(
        self, tokens_BxS: jax.Array, length_B: jax.Array, steps: int, z_BxZ: jax.Array
    ) -> AttentionState:
        x_BxSxD, real_BxS = self.embed(tokens_BxS), is_real(tokens_BxS, length_B)
        for forward, backward in zip(self.forward, self.backward, strict=True):
            x_BxSxD = bidirectional(forward, backward, x_BxSxD, real_BxS, self.bfloat16, self.remat)
        first_BxH = jnp.tanh(self.first_state(x_BxSxD[:, 0, self.hidden :]))  # The backward state.
        return AttentionState(first_BxH, self.keys(x_BxSxD), x_BxSxD, real_BxS)

    def decode(
        self, state: AttentionState, tokens_BxT: jax.Array
    ) -> tuple[jax.Array, AttentionState]:
        gru_input, recurrent = self.gru.input, self.gru.recurrent

        def step(hidden_BxH: jax.Array, gates_Bx3H: jax.Array) -> tuple[jax.Array, tuple]:
            query_Bx1xH = (hidden_BxH @ self.query)[:, None]
            scores_BxS = jnp.tanh(state.keys_BxSxH + query_Bx1xH) @ self.weigh
            weights_BxS = jax.nn.softmax(jnp.where(state.real_BxS, scores_BxS, -1e30))
            context_Bx2H = jnp.sum(weights_BxS[..., None] * state.annotations_BxSx2H, axis=1)
            gates_Bx3H += context_Bx2H @ gru_input
            hidden_BxH = gru_cell(hidden_BxH, gates_Bx3H, hidden_BxH @ recurrent)
            return hidden_BxH, (hidden_BxH, context_Bx2H)

        words_TxBxE = self.embed(tokens_BxT.T)
        gates_TxBx3H = self.word_gates(words_TxBxE) + self.gru.bias
        _, (hidden_TxBxH, context_TxBx2H) = scan(step, state.hidden_BxH, gates_TxBx3H, self.remat)
        joined = self.drop(jnp.concatenate([hidden_TxBxH, context_TxBx2H, words_TxBxE], axis=-1))
        return self.output(joined).swapaxes(0, 1), state._replace(hidden_BxH=hidden_TxBxH[-1])


class Adversary(nn.Module):
    """A CNN over the grid whose cell (i, j) joins source word i's embedding to target word j's."""

    channels: int
    mlp_width: int

    @nn.compact
    def __call__(self, source_BxTxE: jax.Array, target_BxTxE: jax.Array) -> jax.Array:
        """Returns the logit that the target is a real one. Padding's embeddings must be zero."""
        cells = jnp.broadcast_arrays(source_BxTxE[:, :, None], target_BxTxE[:, None])
        x_BxTxTxC = jnp.concatenate(cells, axis=-1)
        for _ in range(2):
            x_BxTxTxC = max_pool(nn.relu(nn.Conv(self.channels, (3, 3))(x_BxTxTxC)))
        x = nn.relu(nn.Dense(self.mlp_width)(x_BxTxTxC.reshape(len(x_BxTxTxC), -1)))
        return nn.Dense(1)(x)[:, 0]
