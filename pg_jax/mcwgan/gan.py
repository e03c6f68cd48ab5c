"""The networks together: their losses on a batch, and decoding.

Shapes: B rows of one class, N classes, T time, H hidden, Z pattern.
"""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from pg_jax.config import Config, split_list
from pg_jax.data.store import Pairs, Sentences
from pg_jax.data.vectors import start_from
from pg_jax.mcwgan import equations, variants
from pg_jax.mcwgan.critic import Critic
from pg_jax.mcwgan.recurrent import Code, Decoded, DecoderState, Generator, RecurrentConfig, Written
from pg_jax.method import Metrics, Params, average, repeat_rows
from pg_jax.nn.cross_entropy import labels_with_end, sum_log_probs, weighted_cross_entropy
from pg_jax.nn.precision import activation_type, use_bfloat16
from pg_jax.parallel import in_step
from pg_jax.text.tokenizers import Tokenizer

CRITIC_SIZES = "first_scale", "blocks", "block_layers", "growth", "mlp_width"

log = logging.getLogger(__name__)


class AdversarialLosses(NamedTuple):
    """Each has a gradient only for the weights that it is meant to move."""

    distances_N: jax.Array
    likelihood: jax.Array
    critic: jax.Array
    metrics: Metrics


def join(batches: Sequence[Any]) -> Any:
    """Joins batches for a single pass. Their rows alternate, so each stays on its device."""
    return jax.tree.map(lambda *x: jnp.stack(x, axis=1).reshape(-1, *x[0].shape[1:]), *batches)


def unjoin(batch: Any, count: int) -> list[Any]:
    def part(i: int) -> Any:
        return jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:])[:, i], batch)

    return [part(i) for i in range(count)]


def draw_per_row(draw: Callable[[jax.Array], jax.Array], keys_B: jax.Array, use: Any) -> jax.Array:
    """Randomness belongs to a row, so it is the same however the batch is cut up."""
    return jax.vmap(lambda key: draw(jax.random.fold_in(key, use)))(in_step.constrain_rows(keys_B))


def class_names(labels: Sequence[str]) -> list[str]:
    """A label that is a word names its class. A number says nothing, so the class's role does."""
    negatives = ["negative"] if len(labels) == 2 else [f"negative_{x}" for x in labels[1:]]
    roles = zip(labels, ["positive", *negatives], strict=True)
    return [role if label.lstrip("-").isdigit() else label for label, role in roles]


PATTERN, HINTED_PATTERN, MIX, GUMBEL = range(4)  # Each step of `GUMBEL` counts on from it.
RECONSTRUCTED, DECOY, DECOYS_ORDER = range(2**16, 2**16 + 3)


class Gan:
    """Holds only settings, so every method is a pure function of its arguments."""

    def __init__(self, config: Config, tokenizer: Tokenizer):
        self.config, self.tokenizer = config, tokenizer
        self.labels = split_list(config.critic.labels)
        sizes = config.model.to_dict()
        del sizes["vectors"]
        bfloat16, remat = use_bfloat16(config.train.precision), config.train.remat
        recurrent = RecurrentConfig(
            tokenizer.vocab_size,
            **sizes,
            infers_pattern=config.loss.pattern_hint > 0,
            bfloat16=bfloat16,
            remat=remat,
        )
        dtype = activation_type(bfloat16)
        self.generator = Generator(dataclasses.replace(recurrent, dtype=dtype))
        self.decoding_generator = Generator(recurrent)
        sizes = {name: config.critic[name] for name in CRITIC_SIZES}
        self.critic = Critic(len(self.labels), **sizes, remat=remat, dtype=dtype)

    def init(self, key: jax.Array) -> Params:
        generator_key, critic_key = jax.random.split(key)
        generator = self.generator.init(generator_key, jnp.zeros((1, 1), int), jnp.ones(1, int))
        states_BxTxH = jnp.zeros((1, self.config.data.max_tokens, self.config.model.hidden))
        critic = self.critic.init(critic_key, states_BxTxH, states_BxTxH)
        return {"generator": generator["params"], "critic": critic["params"]}

    def warm_start(self, params: Params) -> Params:
        if not self.config.model.vectors:
            log.info("config.model.vectors is empty, so the embeddings start at random.")
            return params
        generator = params["generator"]
        embedding = start_from(generator["embedding"], self.tokenizer, self.config.model.vectors)
        return params | {"generator": generator | {"embedding": embedding}}

    def run(self, params: Params, method: str, *arguments: Any) -> Any:
        return self.generator.apply({"params": params["generator"]}, *arguments, method=method)

    def decode(self, params: Params, method: str, *arguments: Any) -> Any:
        """As `run`, but with float32 activations and logits."""
        weights = {"params": params["generator"]}
        return self.decoding_generator.apply(weights, *arguments, method=method)

    def draw_pattern(self, keys_B: jax.Array, use: int = PATTERN) -> jax.Array:
        normal = partial(jax.random.normal, shape=(self.config.model.pattern_width,))
        return draw_per_row(normal, keys_B, use)

    def free_run(
        self, params: Params, code: Code, keys_B: jax.Array, steps: int, temperature: Any
    ) -> tuple[Decoded, Written]:
        """Decodes with Eq. 6's samples as inputs."""
        sample = partial(
            equations.gumbel_softmax,
            temperature=temperature,
            straight_through=self.config.gumbel.straight_through,
        )

        def choose(logits_BxV: jax.Array, step: jax.Array) -> jax.Array:
            step_keys_B = draw_per_row(lambda key: key, keys_B, GUMBEL + step)
            return jax.vmap(sample)(logits_BxV, step_keys_B)

        return self.run(params, "free_run", code, steps, choose)

    def likelihood(
        self,
        params: Params,
        classes: Sequence[Pairs],
        keys_B: jax.Array,
        transcoder_weight: float,
        teacher_forcing: bool,
        hint: float,
    ) -> tuple[jax.Array, list[jax.Array], Metrics]:
        """An and Liu, Eq. 1, as a mean over the classes, plus the transcoder's -log P(y | x, z).

        Also returns the auto-encoder's states for x and y of each class in turn.
        With a `loss.reconstruction_share` below 1 and one class, x is not reconstructed.
        """
        sentences = [side for pairs in classes for side in (pairs.source, pairs.target)]
        count, positives = len(sentences), classes[0]
        codes = unjoin(self.run(params, "encode", *join(sentences)), count)
        own = (
            [self.transcode_with_hint(params, positives, codes, keys_B, hint)]
            if transcoder_weight
            else []
        )
        target_code, share = codes[1], self.config.loss.reconstruction_share
        if share < 1 and len(classes) == 1:  # No critic needs the sources' states.
            codes, sentences, count = codes[1:], sentences[1:], 1
        codes += own
        sentences += [positives.target] * len(own)
        weights = [1 / len(classes)] * count + [transcoder_weight] * len(own)

        # All are decoded in one pass, and the transcoder's attention is added after it.
        forced = len(codes) if teacher_forcing else count
        plain = join([code._replace(memory=None) for code in codes[:forced]])
        outputs = self.run(params, "teacher_force", plain, join(sentences[:forced]).tokens_BxT)
        decoded = unjoin(outputs, forced)
        decoded[-1] = self.run(params, "attend", decoded[-1], codes[forced - 1].memory)
        if forced < len(codes):
            steps, temperature = outputs.states_BxTxH.shape[1], self.config.gumbel.temperature
            decoded.append(self.free_run(params, codes[-1], keys_B, steps, temperature)[0])
        states, features = zip(*decoded, strict=True)

        labels_BxT, real_BxT = labels_with_end(join(sentences), self.tokenizer.eos)
        if share < 1:
            chosen_B = draw_per_row(partial(jax.random.bernoulli, p=share), keys_B, RECONSTRUCTED)
            always = [jnp.ones_like(chosen_B)] * len(own)
            real_BxT &= join([chosen_B] * count + always)[:, None]
        features_BxTxF, output_VxF = self.run(params, "readout", join(features))
        total, losses_BxT = weighted_cross_entropy(
            features_BxTxF,
            output_VxF,
            labels_BxT,
            real_BxT * jnp.tile(jnp.array(weights), len(keys_B))[:, None],
            bfloat16=self.generator.config.bfloat16,
        )
        sums, sizes = (
            x.reshape(len(keys_B), len(codes), -1).sum(axis=(0, 2))
            for x in (losses_BxT * real_BxT, real_BxT)
        )
        metrics = {"reconstruction_loss": average(sums[:count].sum(), sizes[:count].sum())}
        if transcoder_weight:
            metrics["transcoder_loss"] = average(sums[-1], sizes[-1])
        total /= len(keys_B)
        if transcoder_weight and (weight := self.config.loss.code_matching):
            mismatch = variants.code_mismatch(codes[-1].vector_BxC, target_code.vector_BxC)
            total, metrics["code_mismatch"] = total + weight * mismatch, average(mismatch)
        return total, list(states[:count]), metrics

    def transcode_with_hint(
        self, params: Params, pairs: Pairs, codes: Sequence[Code], keys_B: jax.Array, hint: float
    ) -> Code:
        """`codes` begins with the auto-encoder's for the sources and for the targets."""
        z_BxZ = self.draw_pattern(keys_B, HINTED_PATTERN)
        if hint:
            hint_BxZ = self.run(params, "infer_pattern", *codes[:2])
            z_BxZ = hint * hint_BxZ + math.sqrt(1 - hint**2) * z_BxZ
        return self.run(params, "transcode", *pairs.source, z_BxZ)

    def evaluate(self, params: Params, pairs: Pairs) -> Metrics:
        """Reports the transcoder's loss per token, teacher-forced and with z from the prior."""
        keys_B = jax.vmap(jax.random.key)(pairs.source_BxS.sum(axis=1))  # Not the row's place.
        _, _, metrics = self.likelihood(params, [pairs], keys_B, 1.0, teacher_forcing=True, hint=0)
        return {"loss": metrics.pop("transcoder_loss"), **metrics}

    def until_end(self, states_BxTxH: jax.Array, length_B: jax.Array) -> jax.Array:
        """Zeroes the states after the one that predicts the end, real and generated alike."""
        width = self.config.data.max_tokens
        shown_BxT = jnp.arange(width) <= length_B[:, None]
        return states_BxTxH[:, :width].astype(jnp.float32) * shown_BxT[..., None]

    def autoencoded_states(self, params: Params, side: Sentences) -> jax.Array:
        """The states that stand for a real sentence."""
        code = self.run(params, "encode", *side)
        decoded = self.run(params, "teacher_force", code, side.tokens_BxT)
        return self.until_end(decoded.states_BxTxH, side.length_B)

    def generated_states(
        self,
        params: Params,
        classes: Sequence[Pairs],
        keys_B: jax.Array,
        temperature: Any,
        shuffled_share: float = 0.0,
    ) -> jax.Array:
        """Algorithm 1, lines 4 to 6: returns h_t for each class, joined.

        In `shuffled_share` of the rows, the real target's words, shuffled, replace the output.
        """
        sources = [pairs.source for pairs in classes]
        if not self.config.critic.own_source:
            sources = sources[:1]  # Every class is compared with what the positive sources gave.
        keys_B = join([keys_B] * len(sources))
        code = self.run(params, "transcode", *join(sources), self.draw_pattern(keys_B))
        steps = self.config.data.max_tokens
        decoded, (tokens_BxT, words_BxTxE) = self.free_run(params, code, keys_B, steps, temperature)
        length_B = jnp.sum(jnp.cumsum(tokens_BxT == self.tokenizer.eos, axis=1) == 0, axis=1)
        if shuffled_share:
            targets = join([pairs.target for pairs in classes[: len(sources)]])
            order_keys_B = draw_per_row(lambda key: key, keys_B, DECOYS_ORDER)
            embedding = stop_gradient(params["generator"]["embedding"])
            decoys_BxTxE = in_step.look_up(embedding, variants.shuffled(targets, order_keys_B))
            decoy_B = draw_per_row(partial(jax.random.bernoulli, p=shuffled_share), keys_B, DECOY)
            words_BxTxE = jnp.where(decoy_B[:, None, None], decoys_BxTxE, words_BxTxE)
            length_B = jnp.where(decoy_B, targets.length_B, length_B)
        states_BxTxH = self.shown_to_critic(params, decoded, words_BxTxE, length_B)
        return join([states_BxTxH] * (len(classes) // len(sources)))

    def shown_to_critic(
        self, params: Params, decoded: Decoded, words_BxTxE: jax.Array, length_B: jax.Array
    ) -> jax.Array:
        """The states that stand for a sentence written under the transcoder's code.

        The paper takes those that wrote it. Real states come from the other encoder's code, and a
        critic can tell that apart whatever the words. `critic.reencode` leaves it only the words.
        """
        if self.config.critic.reencode:
            decoded = self.run(stop_gradient(params), "autoencode", words_BxTxE, length_B)
        return self.until_end(decoded.states_BxTxH, length_B)

    def scores(self, params: Params, sources: jax.Array, candidates: jax.Array) -> jax.Array:
        """Scores the joined rows of all classes, each by its own class's output, as NxB."""
        scores: Any = self.critic.apply({"params": params["critic"]}, sources, candidates)
        classes = len(self.labels)
        return jnp.einsum("bnn->nb", scores.reshape(-1, classes, classes))

    def adversarial_losses(
        self, params: Params, classes: Sequence[Pairs], keys_B: jax.Array, temperature: Any
    ) -> AdversarialLosses:
        """Algorithm 1, lines 4 to 13: the distances, the likelihood loss and the critic's loss."""
        settings = self.config.loss
        likelihood, states, metrics = self.likelihood(
            params, classes, keys_B, settings.likelihood_weight, True, settings.pattern_hint
        )
        lengths = [side.length_B for pairs in classes for side in (pairs.source, pairs.target)]
        states = stop_gradient(list(map(self.until_end, states, lengths)))
        sources, real = join(states[0::2]), join(states[1::2])
        share = self.config.critic.shuffled_share if self.config.critic.reencode else 0.0
        generated = self.generated_states(params, classes, keys_B, temperature, share)

        score = partial(self.scores, params, sources)
        real_NxB = score(real)
        # The two players score the same states; XLA computes that forward pass once.
        for_generator_NxB = self.scores(stop_gradient(params), sources, generated)
        generated = stop_gradient(generated)
        distances_N = equations.wasserstein(real_NxB, score(generated))
        mix_BxN = draw_per_row(partial(jax.random.uniform, shape=(len(classes),)), keys_B, MIX)
        penalties, norms = equations.gradient_penalty(score, real, generated, mix_BxN.ravel())
        penalties_NxB = penalties.reshape(mix_BxN.shape).T
        critic_loss = equations.critic_loss(distances_N, penalties_NxB, settings.penalty_weight)

        metrics |= {
            "critic_loss": average(critic_loss),
            "penalty": average(penalties.mean()),
            "critic_input_gradient_norm": average(norms.mean()),
        }
        for i, name in enumerate(class_names(self.labels)):
            metrics[f"wasserstein/{name}"] = average(distances_N[i])
        distances_N = equations.wasserstein(stop_gradient(real_NxB), for_generator_NxB)
        return AdversarialLosses(distances_N, likelihood, critic_loss, metrics)

    def prefill(
        self, params: Params, sources: Pairs, keys_BxN: jax.Array, steps: int
    ) -> tuple[jax.Array, DecoderState]:
        """Algorithm 1, line 18, with a z for each key."""
        source = repeat_rows(sources.source, keys_BxN.shape[1])
        z_BxZ = self.config.decode.pattern_scale * self.draw_pattern(keys_BxN.ravel())
        code = self.decode(params, "transcode", *source, z_BxZ)
        return self.decode(params, "begin", code)

    def next_logits(
        self, params: Params, state: DecoderState, token_B: jax.Array, step_B: jax.Array
    ) -> tuple[jax.Array, DecoderState]:
        return self.decode(params, "advance", state, token_B)

    def log_prob(self, params: Params, pairs: Pairs) -> jax.Array:
        """Scores the targets at z = 0, the prior's mean."""
        z_BxZ = jnp.zeros((len(pairs.source_BxS), self.config.model.pattern_width))
        code = self.decode(params, "transcode", *pairs.source, z_BxZ)
        decoded = self.decode(params, "teacher_force", code, pairs.target_BxT)
        logits_BxTxV = self.decode(params, "logits", decoded.features_BxTxE)
        return sum_log_probs(logits_BxTxV, *labels_with_end(pairs.target, self.tokenizer.eos))
