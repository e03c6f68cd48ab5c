"""What the baselines' encoder-decoders have in common.

Each has `encode(tokens, length, steps, z)`, which gives the decoder's first state, and
`decode(state, tokens)`, which reads any number of tokens and gives features and the next state.
So teacher forcing and decoding take one path.
"""

from typing import Any

import flax.linen as nn
import jax

from pg_jax.mcwgan.recurrent import EMBEDDING_INIT, readout_with_bias
from pg_jax.parallel import in_step


class EncoderDecoder(nn.Module):
    def __call__(self, tokens_BxT: jax.Array, length_B: jax.Array, z_BxZ: jax.Array) -> None:
        """Touches every weight, for `init`."""
        self.decode(self.encode(tokens_BxT, length_B, tokens_BxT.shape[1], z_BxZ), tokens_BxT)

    def encode(
        self, tokens_BxS: jax.Array, length_B: jax.Array, steps: int, z_BxZ: jax.Array
    ) -> Any:
        raise NotImplementedError

    def decode(self, state: Any, tokens_BxT: jax.Array) -> tuple[jax.Array, Any]:
        raise NotImplementedError

    def readout(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns two factors whose product is the logits."""
        raise NotImplementedError


class WordModel(EncoderDecoder):
    """The base of the recurrent models, in which one embedding serves the inputs and the output."""

    vocab_size: int
    embedding_width: int
    hidden: int
    layers: int
    dropout: float = 0.0  # 0 outside training.
    bfloat16: bool = False
    remat: bool = False

    def setup(self) -> None:
        shape = self.vocab_size, self.embedding_width
        self.embedding = self.param("embedding", EMBEDDING_INIT, shape)
        self.word_bias = self.param("word_bias", nn.initializers.zeros, (self.vocab_size,))
        self.drop = nn.Dropout(self.dropout, deterministic=False)

    def embed(self, tokens: jax.Array) -> jax.Array:
        return self.drop(in_step.look_up(self.embedding, tokens))

    def readout(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        features *= 2 * self.embedding_width**-0.5
        return readout_with_bias(features, self.embedding, self.word_bias)
