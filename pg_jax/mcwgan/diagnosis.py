"""Asks, on held-out paraphrases, what the critic has learned to see and where it pushes."""

import jax
import jax.numpy as jnp
import optax

from pg_jax.data.store import Pairs
from pg_jax.mcwgan import rows, variants
from pg_jax.mcwgan.gan import Gan
from pg_jax.method import Metrics, Params, average


def evaluate(gan: Gan, params: Params, pairs: Pairs) -> Metrics:
    """A gap is the positive critic's score for the real target, less that for a candidate.

    A critic that reads the text gives the reference no gap, and its shuffled words a large one.
    """
    keys_B = rows.validation_keys(pairs)
    pairs, real_B = rows.at_width(pairs, gan.config.data.max_tokens), pairs.target_length_B > 0

    def as_if_generated(tokens_BxT: jax.Array) -> jax.Array:
        code = gan.run(params, "transcode", *pairs.source, gan.draw_pattern(keys_B))
        decoded = gan.run(params, "teacher_force", code, tokens_BxT)
        words_BxTxE = params["generator"]["embedding"][tokens_BxT]
        return gan.shown_to_critic(params, decoded, words_BxTxE, pairs.target_length_B)

    sources_BxTxH = gan.autoencoded_states(params, pairs.source)

    def score(states_BxTxH: jax.Array) -> jax.Array:
        scores_BxN = gan.critic.apply({"params": params["critic"]}, sources_BxTxH, states_BxTxH)
        return jnp.sum(jnp.asarray(scores_BxN)[:, 0], where=real_B)

    def adversarial(generator: Params) -> jax.Array:
        temperature = gan.config.gumbel.temperature
        return -score(gan.generated_states({"generator": generator}, [pairs], keys_B, temperature))

    def likelihood(generator: Params) -> jax.Array:
        return gan.likelihood({"generator": generator}, [pairs], keys_B, 1.0, True, 0)[0]

    generated, pushed = jax.value_and_grad(adversarial)(params["generator"])
    # Only the likelihood of the transcoder's target moves these weights, besides the critic.
    one, two = pushed["transcoder"], jax.grad(likelihood)(params["generator"])["transcoder"]
    cosine = optax.tree.vdot(one, two) / (optax.tree.norm(one) * optax.tree.norm(two) + 1e-30)
    real, count = score(gan.autoencoded_states(params, pairs.target)), real_B.sum()
    shuffled_BxT = variants.shuffled(pairs.target, keys_B)
    return gan.evaluate(params, pairs) | {
        "gap/generated": average(real + generated, count),
        "gap/reference": average(real - score(as_if_generated(pairs.target_BxT)), count),
        "gap/shuffled": average(real - score(as_if_generated(shuffled_BxT)), count),
        "gradient_cosine": average(cosine * count, count),
    }
