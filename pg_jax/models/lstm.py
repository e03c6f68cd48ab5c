"""The LSTM networks of Prakash et al. 2016 and Gupta et al. 2018.

Shapes: B batch, S source, T time, E embedding, H hidden, Z latent.
"""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.mcwgan.recurrent import Dense, is_real
from pg_jax.mcwgan.scanning import scan
from pg_jax.models.seq2seq import WordModel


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

        gates_TxBx4H = Dense(4 * self.hidden, self.bfloat16, name="input")(x_BxTxD.swapaxes(0, 1))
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
        self.output = Dense(self.embedding_width, self.bfloat16)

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


class LatentState(NamedTuple):
    carries: list[Carry]
    z_BxZ: jax.Array


class Vae(WordModel):
    """VAE-SVG. The posterior and the decoder each read the source with an LSTM of their own."""

    latent_width: int = 0

    def setup(self) -> None:
        super().setup()
        sizes = self.hidden, self.bfloat16, self.remat
        self.posterior_source, self.posterior_target = Lstm(*sizes), Lstm(*sizes)
        self.moments = Dense(2 * self.latent_width)
        self.encoder, self.decoder = Lstm(*sizes), [Lstm(*sizes) for _ in range(self.layers)]
        self.output = Dense(self.embedding_width, self.bfloat16)

    def __call__(self, tokens_BxT: jax.Array, length_B: jax.Array, z_BxZ: jax.Array) -> None:
        super().__call__(tokens_BxT, length_B, z_BxZ)
        self.posterior((tokens_BxT, length_B), (tokens_BxT, length_B))

    def posterior(
        self, source: tuple[jax.Array, jax.Array], target: tuple[jax.Array, jax.Array]
    ) -> list[jax.Array]:
        """Returns the mean and log variance of q(z | source, target), from tokens and lengths."""
        (source_BxS, _), (target_BxT, _) = source, target
        _, carry = self.posterior_source(self.embed(source_BxS), None, is_real(*source))
        _, carry = self.posterior_target(self.embed(target_BxT), carry, is_real(*target))
        return jnp.split(self.moments(carry.output_BxH), 2, axis=-1)

    def encode(
        self, tokens_BxS: jax.Array, length_B: jax.Array, steps: int, z_BxZ: jax.Array
    ) -> LatentState:
        _, carry = self.encoder(self.embed(tokens_BxS), None, is_real(tokens_BxS, length_B))
        return LatentState([carry] * self.layers, z_BxZ)

    def decode(self, state: LatentState, tokens_BxT: jax.Array) -> tuple[jax.Array, LatentState]:
        """z joins every step's input."""
        z_BxTxZ = jnp.repeat(state.z_BxZ[:, None], tokens_BxT.shape[1], axis=1)
        x, carries = jnp.concatenate([self.embed(tokens_BxT), z_BxTxZ], axis=-1), []
        for layer, start in zip(self.decoder, state.carries, strict=True):
            x, carry = layer(x, start)
            x = self.drop(x)
            carries.append(carry)
        return self.output(x), state._replace(carries=carries)
