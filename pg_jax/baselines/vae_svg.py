"""The conditional VAE of Gupta et al. 2018, a baseline of An and Liu's.

Shapes: B batch, S source, T time, E embedding, H hidden, Z latent.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pg_jax.baselines import seq2seq
from pg_jax.baselines.encoder_decoder import WordModel
from pg_jax.baselines.residual_lstm import Carry, Lstm
from pg_jax.config import Config
from pg_jax.config.keys import Key, integer, number
from pg_jax.config.registry import register
from pg_jax.data.store import Pairs, Sentences
from pg_jax.mcwgan.recurrent import is_real
from pg_jax.mcwgan.rows import validation_keys
from pg_jax.method import Method, Metrics, Params, State, average, count_work
from pg_jax.nn.linear import dense
from pg_jax.text.tokenizers import UNKNOWN, Tokenizer

KEYS = {
    "model.latent_width": Key(1100, integer(1), "Of z."),
    "loss.annealing_steps": Key(
        10_000, integer(0), "The KL term's weight rises from 0 to 1 over these."
    ),
    "loss.word_dropout": Key(
        0.25, number(0, 1, below=True), "The share of the decoder's input words that are hidden."
    ),
    **seq2seq.WORD_MODEL_KEYS,
}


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
        self.moments = dense(2 * self.latent_width)
        self.encoder, self.decoder = Lstm(*sizes), [Lstm(*sizes) for _ in range(self.layers)]
        self.output = dense(self.embedding_width, self.bfloat16)

    def __call__(self, tokens_BxT: jax.Array, length_B: jax.Array, z_BxZ: jax.Array) -> None:
        super().__call__(tokens_BxT, length_B, z_BxZ)
        self.posterior(Sentences(tokens_BxT, length_B), Sentences(tokens_BxT, length_B))

    def posterior(self, source: Sentences, target: Sentences) -> list[jax.Array]:
        """Returns the mean and log variance of q(z | source, target)."""
        _, carry = self.posterior_source(self.embed(source.tokens_BxT), None, is_real(*source))
        _, carry = self.posterior_target(self.embed(target.tokens_BxT), carry, is_real(*target))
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


def build(config: Config, tokenizer: Tokenizer) -> Method:
    return VaeSvg(config, tokenizer, *seq2seq.word_models(Vae, config, tokenizer)).method()


def kl_from_prior(mean_BxZ: jax.Array, log_variance_BxZ: jax.Array) -> jax.Array:
    """Computes KL(q || N(0, I)) for each row (Kingma and Welling 2014, appendix B)."""
    return 0.5 * jnp.sum(mean_BxZ**2 + jnp.exp(log_variance_BxZ) - 1 - log_variance_BxZ, axis=1)


class VaeSvg(seq2seq.Seq2Seq):
    def loss(
        self,
        params: Params,
        pairs: Pairs,
        key: jax.Array | None = None,
        kl_weight: jax.Array | float = 1.0,
    ) -> tuple[jax.Array, Metrics]:
        """Returns minus the lower bound on log P(target | source), with one draw of z."""
        labels_BxT, real_BxT = self.labels(pairs)
        inputs, keys_B, posterior_key = pairs, validation_keys(pairs), None
        if key is not None:
            key, posterior_key, z_key, word_key = jax.random.split(key, 4)
            keys_B = jax.random.split(z_key, len(labels_BxT))
            # Hiding the words before makes the decoder lean on z (Bowman et al. 2016).
            rate, target_BxT = self.config.loss.word_dropout, pairs.target_BxT
            hidden_BxT = jax.random.bernoulli(word_key, rate, target_BxT.shape)
            inputs = pairs._replace(target_BxT=jnp.where(hidden_BxT, UNKNOWN, target_BxT))

        sides = self.tagged_source(pairs), Sentences(labels_BxT, pairs.target_length_B)
        mean_BxZ, log_variance_BxZ = self.run(params, "posterior", *sides, key=posterior_key)
        noise_BxZ = jax.vmap(partial(jax.random.normal, shape=(self.latent_width,)))(keys_B)
        z_BxZ = mean_BxZ + jnp.exp(log_variance_BxZ / 2) * noise_BxZ
        factors = self.teacher_force(params, inputs, key, z_BxZ)
        reconstruction = self.cross_entropy(factors, labels_BxT, real_BxT)
        kl = jnp.sum(kl_from_prior(mean_BxZ, log_variance_BxZ), where=real_BxT[:, 0])
        return reconstruction + kl_weight * kl, {
            "loss": average(reconstruction + kl, real_BxT.sum()),
            "reconstruction_loss": average(reconstruction, real_BxT.sum()),
            "kl": average(kl, real_BxT[:, 0].sum()),
        }

    def step(self, state: State, pairs: Pairs, key: jax.Array) -> tuple[State, Metrics]:
        weight = jnp.minimum((state.step + 1) / (self.config.loss.annealing_steps + 1), 1)
        loss, parts = partial(self.loss, kl_weight=weight), self.config.train.accumulate
        state, metrics = self.optimizer.train_step(loss, state, pairs, key, parts)
        return state, metrics | count_work(pairs) | {"kl_weight": average(weight)}


register("vae_svg", KEYS, build, seq2seq.check)
