"""Adversarial NMT (Wu et al. 2018), a baseline of An and Liu's: REINFORCE against a CNN.

Shapes: B batch, S source, T time, E embedding, H hidden, C channels.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from pg_jax.baselines import seq2seq
from pg_jax.baselines.encoder_decoder import WordModel
from pg_jax.config import Config, common_keys
from pg_jax.config.keys import Key, integer, number, used_after
from pg_jax.config.registry import register
from pg_jax.data.store import Pairs
from pg_jax.decoding.copying import copying_decoder
from pg_jax.decoding.sampling import Sampling, sample
from pg_jax.decoding.search import Search
from pg_jax.errors import UserError
from pg_jax.mcwgan.critic import max_pool
from pg_jax.mcwgan.gru import Gru, bidirectional, gru_cell
from pg_jax.mcwgan.recurrent import is_real
from pg_jax.mcwgan.rows import at_width
from pg_jax.mcwgan.scanning import scan
from pg_jax.method import Method, Metrics, Params, State, average, count_work
from pg_jax.nn import optimization
from pg_jax.nn.linear import dense
from pg_jax.nn.optimization import Optimizer, mean_gradient
from pg_jax.text.tokenizers import Tokenizer

_SECOND_STAGE = used_after(lambda config: config.train.likelihood_steps)
_THIRD_STAGE = used_after(lambda c: c.train.likelihood_steps + c.train.adversary_steps)
KEYS = {
    "adversary.channels": Key(20, integer(1), "Of the CNN.", _SECOND_STAGE, shapes_weights=True),
    "adversary.mlp_width": Key(
        20, integer(1), "Of the CNN's MLP.", _SECOND_STAGE, shapes_weights=True
    ),
    "loss.likelihood_share": Key(
        0.5,
        number(0, 1),
        "The share of adversarial steps that train the generator on real targets.",
        _THIRD_STAGE,
    ),
    "train.likelihood_steps": Key(
        30_000, integer(0), "Of the stage that trains the generator alone."
    ),
    "train.adversary_steps": Key(
        2000, integer(0), "Of the next stage, which trains the adversary alone.", _SECOND_STAGE
    ),
    **seq2seq.WORD_MODEL_KEYS,
    **common_keys.LENGTH_SHAPES_WEIGHTS,
    **optimization.keys("generator_optimizer", _THIRD_STAGE),
    **optimization.keys("adversary_optimizer", _SECOND_STAGE),
}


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
        self.first_state, self.keys = dense(self.hidden), dense(self.hidden, self.bfloat16)
        self.word_gates = dense(3 * self.hidden, self.bfloat16)
        self.gru = Gru(2 * self.hidden, self.hidden)  # Its input is the context.
        square = self.hidden, self.hidden
        self.query = self.param("query_kernel", nn.initializers.lecun_normal(), square)
        self.weigh = self.param("weigh", nn.initializers.normal(self.hidden**-0.5), (self.hidden,))
        self.output = dense(self.embedding_width, self.bfloat16)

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

        words_TxBxE = self.embed(tokens_BxT).swapaxes(0, 1)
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


def check(config: Config) -> None:
    seq2seq.check(config)
    if config.data.max_tokens < 4:
        raise UserError("The adversary halves its grid twice: config.data.max_tokens must be 4+.")


def on_generator(function: Callable) -> Any:
    return lambda params, *arguments: function(params["generator"], *arguments)


def build(config: Config, tokenizer: Tokenizer) -> Method:
    game, train = AdversarialNmt(config, tokenizer), config.train
    generator = game.generator
    stages = [
        generator.stage("likelihood", train.likelihood_steps, game.likelihood_step),
        generator.stage("adversary", train.adversary_steps, game.adversary_step, full_width=True),
        generator.stage("adversarial", train.steps, game.adversarial_step, full_width=True),
    ]
    return Method(
        game.init,
        tuple(replace(s, evaluate=on_generator(s.evaluate)) for s in stages if s.steps),
        game.decoder,
        on_generator(generator.log_prob),
        lambda params: params | {"generator": generator.warm_start(params["generator"])},
        later_networks=("adversary",),
    )


def advantages(logits_B: jax.Array) -> jax.Array:
    """Returns the end reward, -log(1 - D), less the batch's mean as a baseline."""
    reward_B = jax.nn.softplus(logits_B)
    return reward_B - reward_B.mean()


class AdversarialNmt:
    """Holds only settings, so every method is a pure function of its arguments."""

    def __init__(self, config: Config, tokenizer: Tokenizer):
        self.config, self.tokenizer, train = config, tokenizer, config.train
        models = seq2seq.word_models(AttentionGru, config, tokenizer)
        self.generator = seq2seq.Seq2Seq(config, tokenizer, *models)
        self.decoder = copying_decoder(
            on_generator(self.generator.prefill), on_generator(self.generator.next_logits)
        )
        self.adversary = Adversary(**config.adversary)
        self.parts, adversary_steps = train.accumulate, train.adversary_steps + train.steps
        self.optimizers = {
            name: Optimizer(settings, [steps], name, network)
            for name, network, settings, steps in [
                ("likelihood", "generator", config.optimizer, train.likelihood_steps),
                ("generator", "generator", config.generator_optimizer, train.steps),
                ("adversary", "adversary", config.adversary_optimizer, adversary_steps),
            ]
        }

    def init(self, key: jax.Array) -> State:
        generator_key, adversary_key = jax.random.split(key)
        words = jnp.zeros((1, self.config.data.max_tokens, self.config.model.embedding_width))
        params = {
            "generator": self.generator.init_params(generator_key),
            "adversary": self.adversary.init(adversary_key, words, words)["params"],
        }
        moments = {name: optimizer.init(params) for name, optimizer in self.optimizers.items()}
        return State(jnp.zeros((), jnp.int32), params, moments)

    def likelihood_step(self, state: State, pairs: Pairs, key: jax.Array) -> tuple[State, Metrics]:
        optimizer = self.optimizers["likelihood"]
        state, metrics = optimizer.train_step(self.generator.loss, state, pairs, key, self.parts)
        return state, metrics | count_work(pairs)

    def adversary_step(self, state: State, pairs: Pairs, key: jax.Array) -> tuple[State, Metrics]:
        """Gives the adversary a head start, against a generator that stays as it is."""
        pairs = at_width(pairs, self.config.data.max_tokens)
        drawn, _ = self.draw(state.params, pairs, key)
        state, metrics = self.train_adversary(state, pairs, drawn)
        metrics |= {"loss": metrics["adversary_loss"], **count_work(pairs)}
        return state._replace(step=state.step + 1), metrics

    def adversarial_step(self, state: State, pairs: Pairs, key: jax.Array) -> tuple[State, Metrics]:
        """Both kinds of generator update are a weighted likelihood: of real or of drawn targets."""
        pairs = at_width(pairs, self.config.data.max_tokens)
        draw_key, turn_key, dropout_key = jax.random.split(key, 3)
        drawn, ended_B = self.draw(state.params, pairs, draw_key)
        logits_B = self.adversary_logits(state.params, drawn)
        by_likelihood = jax.random.bernoulli(turn_key, self.config.loss.likelihood_share)
        real = pairs, jnp.ones_like(ended_B), jnp.ones_like(logits_B)
        fake = drawn, ended_B, advantages(logits_B)
        batch = jax.tree.map(partial(jnp.where, by_likelihood), real, fake)
        gradient, generator_metrics = mean_gradient(
            self.weighted_loss, state.params["generator"], batch, dropout_key, self.parts
        )
        state, metrics = self.train_adversary(state, pairs, drawn)
        state, update_metrics = self.optimizers["generator"].update(state, gradient)
        metrics |= generator_metrics | update_metrics | count_work(pairs)
        metrics["reward"] = average(jax.nn.softplus(logits_B).mean())
        return state._replace(step=state.step + 1), metrics

    def weighted_loss(
        self, params: Params, batch: tuple[Pairs, jax.Array, jax.Array], key: jax.Array | None
    ) -> tuple[jax.Array, Metrics]:
        """Returns minus the sum of weight x log P(target). A target that was cut off has no end."""
        pairs, ended_B, weights_B = batch
        labels_BxT, real_BxT = self.generator.labels(pairs)
        real_BxT &= ended_B[:, None] | (labels_BxT != self.tokenizer.eos)
        factors = self.generator.teacher_force(params, pairs, key)
        total = self.generator.cross_entropy(factors, labels_BxT, real_BxT * weights_B[:, None])
        return total, {"loss": average(total, real_BxT.sum())}

    def draw(self, params: Params, pairs: Pairs, key: jax.Array) -> tuple[Pairs, jax.Array]:
        """Returns the pairs with the generator's samples as targets, and which samples ended."""
        steps = self.config.data.max_tokens
        keys_B = jax.random.split(key, len(pairs.source_BxS))
        start = self.decoder.start(params, pairs, keys_B[:, None], 1, steps)
        advance = partial(self.decoder.advance, params)
        search = Search(steps, self.tokenizer.eos, self.tokenizer.never_generated)
        outputs = sample(search, advance, start, keys_B, Sampling())
        tokens_BxT, length_B, *_, ended_B = (array[:, 0] for array in outputs)
        return pairs._replace(target_BxT=tokens_BxT, target_length_B=length_B - ended_B), ended_B

    def adversary_logits(self, params: Params, pairs: Pairs) -> Any:
        """Returns the logit of D(source, target), over the generator's embeddings."""
        embedding_VxE = params["generator"]["embedding"]
        sides = [
            embedding_VxE[tokens_BxT] * is_real(tokens_BxT, length_B)[..., None]
            for tokens_BxT, length_B in (pairs.source, pairs.target)
        ]
        return self.adversary.apply({"params": params["adversary"]}, *sides)

    def train_adversary(self, state: State, pairs: Pairs, drawn: Pairs) -> tuple[State, Metrics]:
        def loss(adversary: Params, batch: tuple[Pairs, Pairs], _: Any) -> tuple[Any, Metrics]:
            params = state.params | {"adversary": adversary}
            real_B, drawn_B = (self.adversary_logits(params, part) for part in batch)
            margins = jnp.stack([real_B, -drawn_B])
            total = jax.nn.softplus(-margins).sum()
            right = average(jnp.sum(margins > 0), margins.size)
            return total, {"loss": average(total, margins.size), "adversary_accuracy": right}

        batch, key = (pairs, drawn), jax.random.key(0)
        gradient, metrics = mean_gradient(loss, state.params["adversary"], batch, key, self.parts)
        metrics["adversary_loss"] = metrics.pop("loss")
        state, update_metrics = self.optimizers["adversary"].update(state, gradient)
        return state, metrics | update_metrics


register("adversarial_nmt", KEYS, build, check)
