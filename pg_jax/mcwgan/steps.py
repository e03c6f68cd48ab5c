"""The GAN's two stages: which data each reads, and which optimiser moves which weights."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from pg_jax.config import Config
from pg_jax.data.batches import BatchShape, evaluation_batches
from pg_jax.data.classes import ClassBatches
from pg_jax.data.feeding import Feed
from pg_jax.data.store import Pairs, TokenStore
from pg_jax.mcwgan import diagnosis, equations, variants
from pg_jax.mcwgan.gan import Gan
from pg_jax.method import Metrics, Params, Stage, State, average, count_work, pair_shapes
from pg_jax.nn.optimization import Optimizer, split_rows, sum_gradients
from pg_jax.parallel.host_slice import HostSlice

KeyedRows = tuple[Sequence[Pairs], jax.Array]  # Rows of each class, and a key for each row.


class Steps:
    def __init__(self, config: Config, gan: Gan):
        self.config, self.gan, train = config, gan, config.train
        turns = (train.steps - config.critic.warmup_steps) // config.critic.steps
        self.optimizers = {
            name: Optimizer(config[name], [updates], name, network)
            for name, network, updates in [
                ("optimizer", "generator", train.likelihood_steps),
                ("generator_optimizer", "generator", turns),
                ("critic_optimizer", "critic", train.steps),
            ]
        }

    def init(self, key: jax.Array) -> State:
        params = self.gan.init(key)
        moments = {name: optimizer.init(params) for name, optimizer in self.optimizers.items()}
        return State(jnp.zeros((), jnp.int32), params, moments)

    def stages(self) -> tuple[Stage, ...]:
        train = self.config.train
        pairs = pair_shapes(train.batch_size, self.config.data.max_tokens)
        likelihood = Stage(
            "likelihood",
            train.likelihood_steps,
            partial(self.feed, False),
            self.likelihood_step,
            self.gan.evaluate,
            pairs,
        )
        adversarial = Stage(
            "adversarial",
            train.steps,
            partial(self.feed, True),
            self.adversarial_step,
            partial(diagnosis.evaluate, self.gan),
            (pairs,) * len(self.gan.labels),
        )
        return tuple(stage for stage in (likelihood, adversarial) if stage.steps)

    def feed(
        self, all_classes: bool, stores: Mapping[str, TokenStore], host_slice: HostSlice
    ) -> Feed:
        train, width = self.config.train, self.config.data.max_tokens
        labels = self.gan.labels if all_classes else self.gan.labels[:1]
        sizes = train.batch_size, width, self.config.seed, self.config.critic.hardest_of
        batches = ClassBatches(stores["train"], labels, *sizes)
        shape = BatchShape(2 * train.batch_size * width, 0, train.row_multiple, width)
        positives = partial(batches.positives, sorted_batches=train.sorted_batches)
        return Feed(
            partial(batches if all_classes else positives, host_slice=host_slice),
            partial(evaluation_batches, stores["validation"], labels[0], shape, host_slice),
        )

    def likelihood_step(self, state: State, pairs: Pairs, key: jax.Array) -> tuple[State, Metrics]:
        def loss(params: Params, rows: KeyedRows) -> tuple[jax.Array, Metrics]:
            settings = self.config.loss
            total, _, metrics = self.gan.likelihood(
                params, *rows, 1.0, settings.teacher_forcing, settings.pattern_hint
            )
            return total, metrics | {"loss": average(total)}

        if self.config.train.transcoder_from_encoder:
            own = state.params["generator"]
            copied = variants.transcoder_from_encoder(own)
            generator = jax.tree.map(partial(jnp.where, state.step == 0), copied, own)
            state = state._replace(params=state.params | {"generator": generator})
        gradient, metrics = self.mean_gradient(loss, state.params, [pairs], key)
        state, update_metrics = self.update(state, gradient, "optimizer", state.step)
        return state._replace(step=state.step + 1), metrics | update_metrics | count_work(pairs)

    def adversarial_step(
        self, state: State, classes: Sequence[Pairs], key: jax.Array
    ) -> tuple[State, Metrics]:
        """Takes one step of An and Liu's Algorithm 1. Its lines 14 to 16 are here."""
        c, step = self.config, state.step - self.config.train.likelihood_steps
        temperature, since_warmup = self.temperature(step), step - c.critic.warmup_steps
        generator_loss = partial(equations.generator_loss, alpha=c.loss.alpha, beta=c.loss.beta)

        whole_batch_N = None
        if c.train.accumulate > 1:
            parts = split_rows(_with_keys(classes, key), c.train.accumulate)

            def distances(rows: KeyedRows) -> jax.Array:
                return self.gan.adversarial_losses(state.params, *rows, temperature).distances_N

            whole_batch_N = jax.lax.map(distances, parts).mean(axis=0)

        def loss(params: Params, rows: KeyedRows) -> tuple[jax.Array, Metrics]:
            distances_N, likelihood, critic_loss, metrics = self.gan.adversarial_losses(
                params, *rows, temperature
            )
            if whole_batch_N is not None:  # The hinge must see the whole batch's distances.
                distances_N += stop_gradient(whole_batch_N - distances_N)
            total = c.loss.adversarial_weight * generator_loss(distances_N) + likelihood
            active = equations.hinges(distances_N, c.loss.alpha) > 0
            metrics |= {"loss": average(total), "hinge_active": average(active.mean())}
            return critic_loss + total, metrics

        gradient, metrics = self.mean_gradient(loss, state.params, classes, key)
        critic_moved, critic_metrics = self.update(state, gradient, "critic_optimizer", step)
        new, generator_metrics = self.update(
            critic_moved, gradient, "generator_optimizer", since_warmup // c.critic.steps
        )
        if c.critic.steps > 1 or c.critic.warmup_steps:
            # The generator's update is made and then dropped, because under `jax.lax.cond` a
            # step takes several times as long on a CPU.
            generators_turn = (since_warmup >= 0) & ((since_warmup + 1) % c.critic.steps == 0)
            skipped = critic_moved, jax.tree.map(jnp.zeros_like, generator_metrics)
            new, generator_metrics = jax.tree.map(
                partial(jnp.where, generators_turn), (new, generator_metrics), skipped
            )
        metrics |= critic_metrics | generator_metrics
        metrics |= {"gumbel_temperature": average(temperature), **count_work(*classes)}
        return new._replace(step=state.step + 1), metrics

    def temperature(self, step: jax.Array) -> jax.Array:
        """Returns Eq. 6's tau, which moves geometrically to its final value over the stage."""
        first = self.config.gumbel.temperature
        last = self.config.gumbel.final_temperature or first
        return first * (last / first) ** (step / max(self.config.train.steps - 1, 1))

    def mean_gradient(
        self, loss: Any, params: Params, classes: Sequence[Pairs], key: jax.Array
    ) -> tuple[Params, Metrics]:
        """Each part's loss is already a mean over its rows, so the parts are averaged."""
        parts, batch = self.config.train.accumulate, _with_keys(classes, key)
        gradient, metrics = sum_gradients(
            lambda params, rows, _: loss(params, rows), params, batch, key, parts
        )
        return jax.tree.map(lambda g: g / parts, gradient), metrics

    def update(
        self, state: State, gradient: Params, name: str, count: jax.Array
    ) -> tuple[State, Metrics]:
        """Applies one optimiser, which has made `count` updates."""
        optimizer = self.optimizers[name]
        state, metrics = optimizer.update(state, gradient[optimizer.network])
        return state, metrics | optimizer.learning_rate(count)


def _with_keys(classes: Sequence[Pairs], key: jax.Array) -> KeyedRows:
    return classes, jax.random.split(key, len(classes[0].source_BxS))
