"""The conditional VAE of Gupta et al. 2018, a baseline of An and Liu's."""

from functools import partial

import jax
import jax.numpy as jnp

from pg_jax.config import Config, integer, number
from pg_jax.data.store import Pairs
from pg_jax.method import Method, Metrics, Params, State, average, count_work
from pg_jax.methods import _seq2seq
from pg_jax.models.lstm import Vae
from pg_jax.text.tokenizers import UNKNOWN, Tokenizer

RULES = {
    **_seq2seq.WORD_MODEL_RULES,
    **_seq2seq.SORTING_RULES,
    "model.latent_width": integer(1),
    "loss.annealing_steps": integer(0),
    "loss.word_dropout": number(0, 1, below=True),
}
check = _seq2seq.check


def build(config: Config, tokenizer: Tokenizer) -> Method:
    return VaeSvg(config, tokenizer, *_seq2seq.word_models(Vae, config, tokenizer)).method()


def kl_from_prior(mean_BxZ: jax.Array, log_variance_BxZ: jax.Array) -> jax.Array:
    """Computes KL(q || N(0, I)) for each row (Kingma and Welling 2014, appendix B)."""
    return 0.5 * jnp.sum(mean_BxZ**2 + jnp.exp(log_variance_BxZ) - 1 - log_variance_BxZ, axis=1)


class VaeSvg(_seq2seq.Seq2Seq):
    def loss(
        self,
        params: Params,
        pairs: Pairs,
        key: jax.Array | None = None,
        kl_weight: jax.Array | float = 1.0,
    ) -> tuple[jax.Array, Metrics]:
        """Returns minus the lower bound on log P(target | source), with one draw of z."""
        labels_BxT, real_BxT = self.labels(pairs)
        # A validation pair's draw depends on its words, not on its place in a batch.
        keys_B = jax.vmap(jax.random.key)(pairs.source_BxS.sum(axis=1))
        inputs, posterior_key = pairs, None
        if key is not None:
            key, posterior_key, z_key, word_key = jax.random.split(key, 4)
            keys_B = jax.random.split(z_key, len(labels_BxT))
            # Hiding the words before makes the decoder lean on z (Bowman et al. 2016).
            rate, target_BxT = self.config.loss.word_dropout, pairs.target_BxT
            hidden_BxT = jax.random.bernoulli(word_key, rate, target_BxT.shape)
            inputs = pairs._replace(target_BxT=jnp.where(hidden_BxT, UNKNOWN, target_BxT))

        sides = self.tagged_source(pairs), (labels_BxT, pairs.target_length_B)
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
