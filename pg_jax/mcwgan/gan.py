"""The networks together: their losses on a batch, and decoding.

Shapes: B rows of one class, N classes, T time, H hidden, Z pattern.
"""

import dataclasses
import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from pg_jax.config import Config, split_list
from pg_jax.data.store import Pairs, Sentences
from pg_jax.data.vectors import start_from
from pg_jax.mcwgan import equations, rows, variants
from pg_jax.mcwgan.critic import Critic
from pg_jax.mcwgan.recurrent import Code, Decoded, DecoderState, Generator, RecurrentConfig, Term
from pg_jax.mcwgan.rows import GUMBEL, HINTED_PATTERN, MIX, PATTERN, draw_per_row
from pg_jax.method import Metrics, Params, average, repeat_rows
from pg_jax.nn.cross_entropy import labels_with_end, sum_log_probs, weighted_cross_entropy
from pg_jax.nn.precision import activation_type, use_bfloat16
from pg_jax.text.tokenizers import Tokenizer

CRITIC_SIZES = "first_scale", "blocks", "block_layers", "growth", "mlp_width"

log = logging.getLogger(__name__)


class AdversarialLosses(NamedTuple):
    """Each has a gradient only for the weights that it is meant to move."""

    distances_N: jax.Array
    likelihood: jax.Array
    critic: jax.Array
    metrics: Metrics


def class_names(labels: Sequence[str]) -> list[str]:
    """A label that is a word names its class. A number says nothing, so the class's role does."""
    negatives = ["negative"] if len(labels) == 2 else [f"negative_{x}" for x in labels[1:]]
    roles = zip(labels, ["positive", *negatives], strict=True)
    return [role if label.lstrip("-").isdigit() else label for label, role in roles]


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
    ) -> tuple[Decoded, jax.Array, jax.Array]:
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

    def reconstruction(self, params: Params, classes: Sequence[Pairs]) -> list[Term]:
        """An and Liu, Eq. 1, as a mean over the classes: the terms for x and y of each in turn."""
        sides = [side for pairs in classes for side in (pairs.source, pairs.target)]
        codes = rows.unjoin(self.run(params, "encode", *rows.join(sides)), len(sides))
        weight_B = jnp.full(len(sides[0].length_B), 1 / len(classes), float)
        return [Term(code, side, weight_B) for code, side in zip(codes, sides, strict=True)]

    def likelihood(
        self,
        params: Params,
        classes: Sequence[Pairs],
        keys_B: jax.Array,
        transcoder_weight: float,
        teacher_forcing: bool,
        hint: float,
    ) -> tuple[jax.Array, list[jax.Array], Metrics]:
        """Eq. 1 plus the transcoder's -log P(y | x, z). Also returns the states of Eq. 1."""
        settings, terms = self.config.loss, self.reconstruction(params, classes)
        source, target = terms[:2]
        terms = variants.fewer_reconstructions(terms, keys_B, settings.reconstruction_share)
        count = len(terms)
        if transcoder_weight:
            z_BxZ = self.draw_pattern(keys_B, HINTED_PATTERN)
            if hint:
                hint_BxZ = self.run(params, "infer_pattern", source.code, target.code)
                z_BxZ = hint * hint_BxZ + math.sqrt(1 - hint**2) * z_BxZ
            code = self.run(params, "transcode", *source.sentences, z_BxZ)
            weight_B = jnp.full(len(keys_B), transcoder_weight, float)
            terms.append(Term(code, target.sentences, weight_B))

        decoded = self.teacher_force(params, terms if teacher_forcing else terms[:count])
        if transcoder_weight and not teacher_forcing:
            steps, temperature = decoded[0].states_BxTxH.shape[1], self.config.gumbel.temperature
            decoded.append(self.free_run(params, code, keys_B, steps, temperature)[0])
        total, sums, sizes = self.cross_entropy(params, terms, decoded)

        metrics = {"reconstruction_loss": average(sums[:count].sum(), sizes[:count].sum())}
        if transcoder_weight:
            metrics["transcoder_loss"] = average(sums[-1], sizes[-1])
        if transcoder_weight and settings.code_matching:
            mismatch = variants.code_mismatch(code.vector_BxC, target.code.vector_BxC)
            total += settings.code_matching * mismatch
            metrics["code_mismatch"] = average(mismatch)
        return total, [states_BxTxH for states_BxTxH, _ in decoded[:count]], metrics

    def teacher_force(self, params: Params, terms: Sequence[Term]) -> list[Decoded]:
        """Decodes all terms in one pass. Only the last may have attention, which is added after."""
        codes = rows.join([term.code._replace(memory=None) for term in terms])
        tokens_BxT = rows.join([term.sentences.tokens_BxT for term in terms])
        decoded = rows.unjoin(self.run(params, "teacher_force", codes, tokens_BxT), len(terms))
        decoded[-1] = self.run(params, "attend", decoded[-1], terms[-1].code.memory)
        return decoded

    def cross_entropy(
        self, params: Params, terms: Sequence[Term], decoded: Sequence[Decoded]
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the weighted loss for one row, and each term's plain sum and number of tokens."""
        sentences, weight_B = rows.join([(term.sentences, term.weight_B) for term in terms])
        labels_BxT, real_BxT = labels_with_end(sentences, self.tokenizer.eos)
        real_BxT &= weight_B[:, None] > 0
        features_BxTxE = rows.join([part.features_BxTxE for part in decoded])
        features_BxTxF, output_VxF = self.run(params, "readout", features_BxTxE)
        weights_BxT, bfloat16 = real_BxT * weight_B[:, None], self.generator.config.bfloat16
        total, losses_BxT = weighted_cross_entropy(
            features_BxTxF, output_VxF, labels_BxT, weights_BxT, bfloat16
        )
        batch_size = len(terms[0].weight_B)
        shape = batch_size, len(terms), -1
        sums, sizes = (x.reshape(shape).sum(axis=(0, 2)) for x in (losses_BxT * real_BxT, real_BxT))
        return total / batch_size, sums, sizes

    def evaluate(self, params: Params, pairs: Pairs) -> Metrics:
        """Reports the transcoder's loss per token, teacher-forced and with z from the prior."""
        keys_B = rows.validation_keys(pairs)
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
        """Algorithm 1, lines 4 to 6: returns h_t for each class, joined."""
        sources = [pairs.source for pairs in classes]
        if not self.config.critic.own_source:
            sources = sources[:1]  # Every class is compared with what the positive sources gave.
        keys_B = rows.join([keys_B] * len(sources))
        code = self.run(params, "transcode", *rows.join(sources), self.draw_pattern(keys_B))
        steps = self.config.data.max_tokens
        decoded, tokens_BxT, words_BxTxE = self.free_run(params, code, keys_B, steps, temperature)
        length_B = jnp.sum(jnp.cumsum(tokens_BxT == self.tokenizer.eos, axis=1) == 0, axis=1)
        if shuffled_share:
            targets = rows.join([pairs.target for pairs in classes[: len(sources)]])
            words_BxTxE, length_B = variants.with_decoys(
                params["generator"], words_BxTxE, length_B, targets, keys_B, shuffled_share
            )
        states_BxTxH = self.shown_to_critic(params, decoded, words_BxTxE, length_B)
        return rows.join([states_BxTxH] * (len(classes) // len(sources)))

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
        sources, real = rows.join(states[0::2]), rows.join(states[1::2])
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
