"""Attention over the source's words, which An and Liu's decoder lacks.

Shapes: B batch, S source, T time, E embedding, H hidden, C code.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.mcwgan.scanning import Matmul
from pg_jax.nn.precision import matmul


class Memory(NamedTuple):
    keys_BxSxH: jax.Array
    words_BxSxE: jax.Array
    real_BxS: jax.Array


class Pointer(nn.Module):
    """Adds to the decoder's features. Logits are products with the embeddings, so adding the
    attended word's embedding raises that word's logit, whether or not the model knows it.
    """

    hidden: int
    embedding_width: int
    inner_width: int
    bfloat16: bool = False

    def setup(self) -> None:
        # Plain arrays, not submodules, so that they can be used inside `jax.lax.scan`.
        hidden, words, inner = self.hidden, self.embedding_width, self.inner_width
        init = nn.initializers.lecun_normal()
        self.key = self.param("key_kernel", init, (2 * hidden, hidden))
        self.query = self.param("query_kernel", init, (hidden, hidden))
        self.inner = self.param("inner_kernel", init, (2 * hidden + words, inner))
        self.output = self.param("output_kernel", init, (inner, 2 * words))

    def matrices(self) -> list[jax.Array]:
        """Those that a call multiplies by."""
        return [self.query, self.inner, self.output]

    def remember(
        self, states_BxSxC: jax.Array, words_BxSxE: jax.Array, real_BxS: jax.Array
    ) -> Memory:
        """It is float32, because its gradient is a sum over the steps that read it."""
        keys_BxSxH = matmul(states_BxSxC, self.key, self.bfloat16).astype(jnp.float32)
        return Memory(keys_BxSxH, words_BxSxE, real_BxS)

    def __call__(
        self, memory: Memory, states_BxTxH: jax.Array, times: Matmul = matmul
    ) -> jax.Array:
        queries_BxTxH = times(states_BxTxH, self.query, self.bfloat16) * self.hidden**-0.5
        scores_BxTxS = queries_BxTxH.astype(jnp.float32) @ memory.keys_BxSxH.swapaxes(1, 2)
        weights_BxTxS = jax.nn.softmax(jnp.where(memory.real_BxS[:, None], scores_BxTxS, -1e30))
        pointed_BxTxE = weights_BxTxS @ memory.words_BxSxE
        read = [states_BxTxH, weights_BxTxS @ memory.keys_BxSxH, pointed_BxTxE]
        joined = jnp.concatenate(read, axis=-1, dtype=queries_BxTxH.dtype)
        output = times(
            nn.relu(times(joined, self.inner, self.bfloat16)), self.output, self.bfloat16
        )
        features_BxTxE, gate_BxTxE = jnp.split(output.astype(jnp.float32), 2, axis=-1)
        features_BxTxE += 4 * nn.sigmoid(gate_BxTxE) * pointed_BxTxE
        return (features_BxTxE * 2 * self.embedding_width**-0.5).astype(output.dtype)
