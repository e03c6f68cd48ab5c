"""The stacked residual LSTM of Prakash et al. 2016, a baseline of An and Liu's.

Shapes: B batch, S source, T time, E embedding, H hidden, Z latent.
"""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.baselines import seq2seq
from pg_jax.baselines.encoder_decoder import WordModel
from pg_jax.config import Config
from pg_jax.config.registry import register
from pg_jax.mcwgan.recurrent import is_real
from pg_jax.mcwgan.scanning import scan
from pg_jax.method import Method
from pg_jax.nn.linear import dense
from pg_jax.text.tokenizers import Tokenizer


class Carry(NamedTuple):
    cell_BxH: jax.Array
    output_BxH: jax.Array


class Lstm(nn.Module):
    hidden: int
    bfloat16: bool = False
    remat: bool = False

    @nn.compact
    def __call__(
        self, x_BxTxD: jax.Array, start: Carry | None = None, real_BxT: jax.Array | None = None
    ) -> tuple[jax.Array, Carry]:
        """Returns every step's output, and the last carry. Padding leaves the carry as it is."""
        rows, length, _ = x_BxTxD.shape
        shape = self.hidden, 4 * self.hidden
        recurrent = self.param("kernel", nn.initializers.orthogonal(), shape)

        def step(carry: Carry, inputs: tuple[jax.Array, jax.Array]) -> tuple[Carry, jax.Array]:
            gates_Bx4H, real_Bx1 = inputs
            gates_Bx4H += carry.output_BxH @ recurrent
            write, forget, new, show = jnp.split(gates_Bx4H, 4, axis=-1)
            # The 1 lets a fresh cell remember (Jozefowicz et al. 2015).
            cell = nn.sigmoid(forget + 1) * carry.cell_BxH + nn.sigmoid(write) * jnp.tanh(new)
            output = nn.sigmoid(show) * jnp.tanh(cell)
            return jax.tree.map(partial(jnp.where, real_Bx1), Carry(cell, output), carry), output

        gates_TxBx4H = dense(4 * self.hidden, self.bfloat16, name="input")(x_BxTxD.swapaxes(0, 1))
        real_TxB = jnp.ones((length, rows), bool) if real_BxT is None else real_BxT.T
        start = start or Carry(jnp.zeros((rows, self.hidden)), jnp.zeros((rows, self.hidden)))
        last, outputs_TxBxH = scan(step, start, (gates_TxBx4H, real_TxB[..., None]), self.remat)
        return outputs_TxBxH.swapaxes(0, 1), last


class ResidualLstm(WordModel):
    """Stacked LSTMs with no attention: each decoder layer starts where its encoder layer ended."""

    def setup(self) -> None:
        super().setup()
        self.encoder = [Lstm(self.hidden, self.bfloat16, self.remat) for _ in range(self.layers)]
        self.decoder = [Lstm(self.hidden, self.bfloat16, self.remat) for _ in range(self.layers)]
        self.output = dense(self.embedding_width, self.bfloat16)

    def encode(
        self, tokens_BxS: jax.Array, length_B: jax.Array, steps: int, z_BxZ: jax.Array
    ) -> list[Carry]:
        real_BxS = is_real(tokens_BxS, length_B)
        _, carries = self._stack(self.encoder, tokens_BxS, [None] * self.layers, real_BxS)
        return carries

    def decode(self, state: list[Carry], tokens_BxT: jax.Array) -> tuple[jax.Array, list[Carry]]:
        outputs_BxTxH, state = self._stack(self.decoder, tokens_BxT, state, None)
        return self.output(outputs_BxTxH), state

    def _stack(
        self, layers: Any, tokens_BxT: jax.Array, starts: Any, real_BxT: jax.Array | None
    ) -> tuple[jax.Array, list[Carry]]:
        x, carries = self.embed(tokens_BxT), []
        for layer, start in zip(layers, starts, strict=True):
            output, carry = layer(x, start, real_BxT)
            # The skip. Embeddings of another width than the layers are cut or padded to fit.
            skipped = jnp.pad(x, [(0, 0), (0, 0), (0, self.hidden)])[..., : self.hidden]
            x = self.drop(output) + skipped
            carries.append(carry)
        return x, carries


def build(config: Config, tokenizer: Tokenizer) -> Method:
    models = seq2seq.word_models(ResidualLstm, config, tokenizer)
    return seq2seq.Seq2Seq(config, tokenizer, *models).method()


register("residual_lstm", seq2seq.WORD_MODEL_KEYS, build, seq2seq.check)
