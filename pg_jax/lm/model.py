"""The language model's loss, and its two stages of training."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.config import Config
from pg_jax.data import feeding
from pg_jax.data.packing import PackedShape
from pg_jax.data.store import Pairs
from pg_jax.lm.layout import Layout, Row
from pg_jax.lm.transformer import Transformer
from pg_jax.lm.transformer_config import TransformerConfig
from pg_jax.method import Metrics, Params, Stage, State, average, pair_shapes
from pg_jax.nn import lora, quantization, stacking
from pg_jax.nn.cross_entropy import TokenLogits, cross_entropy, weighted_cross_entropy
from pg_jax.nn.optimization import Optimizer
from pg_jax.nn.precision import use_bfloat16
from pg_jax.parallel import in_step
from pg_jax.text.tokenizers import Tokenizer

QUANTIZED = ("token_embedding", "output_embedding", "*/kernel")


def token_weights(row: Row, source_weight: float) -> jax.Array:
    """Guo et al., Eq. 3: source and target tokens both count; markers are given, not predicted.

    With no source this is Eq. 1. With a noisy source it is Eq. 6, except that the first sum is
    then over the noisy tokens too: one causal pass cannot read both versions.
    """
    return source_weight * row.in_source_BxL + row.in_target_BxL


class LanguageModel:
    """Holds only settings, so every method is a pure function of its arguments."""

    network: type[Transformer] = Transformer

    def __init__(self, config: Config, tokenizer: Tokenizer):
        self.config, self.tokenizer = config, tokenizer
        fields = {field.name for field in dataclasses.fields(TransformerConfig)}
        sizes = {key: value for key, value in config.model.items() if key in fields}
        self.sizes = TransformerConfig(tokenizer.vocab_size, len(tokenizer.languages), **sizes)
        # This one decodes and ranks, in the precision of the weights that it is given.
        self.model = self.network(self.sizes)
        bfloat16 = use_bfloat16(config.train.precision)
        options = {name: config.train[name] for name in ("remat", "fused_attention")}
        self.training_model = self.network(
            dataclasses.replace(self.sizes, bfloat16=bfloat16, **options)
        )
        self.layout = Layout(tokenizer, config.model.learned_difference)
        self.stage_steps = {"parallel": config.train.steps}
        if config.train.monolingual_steps:
            self.stage_steps = {"monolingual": config.train.monolingual_steps, **self.stage_steps}
        trained = lora.ADAPTER if self.sizes.lora_rank else ""
        lengths = list(self.stage_steps.values())
        self.optimizer = Optimizer(config.optimizer, lengths, network=trained, bfloat16=bfloat16)

    def init(self, key: jax.Array) -> State:
        token = jnp.zeros((1, 1), jnp.int32)
        params = self.model.init(key, token, token, token, token[None] == 0)["params"]
        params = lora.split(params) if self.sizes.lora_rank else params
        return State(jnp.zeros((), jnp.int32), params, self.optimizer.init(params))

    def stage(self, name: str, steps: int) -> Stage:
        config, train, parallel = self.config, self.config.train, name == "parallel"
        layout = self.layout if parallel else Layout(self.tokenizer, tagged=False, parallel=False)
        limit, markers = config.data.max_tokens, layout.markers
        shape = PackedShape(train.batch_tokens, markers, train.row_multiple, limit)
        rows, length = shape.largest()
        return Stage(
            name,
            steps,
            partial(feeding.feed, config, self.tokenizer, "train" if parallel else name, shape),
            partial(self.step, layout),
            partial(self.evaluate, layout),
            pair_shapes(rows, length, shape.most_pairs(length)),
            on_pairs=parallel,
        )

    def token_loss(self, logits: TokenLogits) -> jax.Array:
        """What training minimises. The losses that it logs are plain cross-entropies."""
        return cross_entropy(logits, self.config.loss.label_smoothing)

    def loss(
        self, params: Params, row: Row, dropout_key: jax.Array | None = None
    ) -> tuple[jax.Array, Metrics]:
        """Returns the summed loss of Eq. 1, 3 or 6, and metrics that add up over a batch."""
        params = in_step.gather(stacking.stack(params))
        states_BxLxD = self.states(params, row, dropout_key)
        features_BxLxF, output_VxF = self.readout(params, states_BxLxD, row.language_BxL)
        weights_BxL = token_weights(row, self.config.loss.source_weight)
        bfloat16 = self.training_model.config.bfloat16
        total, losses_BxL = weighted_cross_entropy(
            features_BxLxF, output_VxF, row.labels_BxL, weights_BxL, bfloat16, self.token_loss
        )

        def mean(weights_BxL: jax.Array) -> Any:
            return average(jnp.sum(weights_BxL * losses_BxL), weights_BxL.sum())

        metrics = {"loss": mean(weights_BxL)}
        if self.config.loss.source_weight:
            metrics["source_loss"] = mean(row.in_source_BxL)
        for index, language in enumerate(self.tokenizer.languages):
            metrics[f"target_loss/{language}"] = mean(
                row.in_target_BxL & (row.language_BxL == index)
            )
        return total, metrics

    def step(
        self, layout: Layout, state: State, pairs: Pairs, key: jax.Array
    ) -> tuple[State, Metrics]:
        def loss(trained: Params, row: Row, key: jax.Array) -> tuple[jax.Array, Metrics]:
            params = state.params | {lora.ADAPTER: trained} if self.sizes.lora_rank else trained
            return self.loss(params, row, key)

        row = in_step.constrain_rows(layout.rows(pairs, pairs.target_BxT.shape[1]))
        parts = self.config.train.accumulate
        state, metrics = self.optimizer.train_step(loss, state, row, key, parts)
        real_BxL = row.pair_BxL >= 0
        tokens = real_BxL.sum(dtype=float)
        # The first n odd numbers add up to the square of n.
        squared_lengths = jnp.sum(2.0 * row.positions_BxL + 1, where=real_BxL)
        return state, metrics | {
            "real_token_share": average(tokens, real_BxL.size),
            "tokens": average(tokens),
            "flops": average(self.sizes.training_flops(tokens, squared_lengths)),
        }

    def evaluate(self, layout: Layout, params: Params, pairs: Pairs) -> Metrics:
        row = in_step.constrain_rows(layout.rows(pairs, pairs.target_BxT.shape[1]))
        _, metrics = self.loss(params, row)
        return metrics

    def states(self, params: Params, row: Row, dropout_key: jax.Array | None = None) -> Any:
        return self.training_model.apply(
            self.variables(params, decoding=False),
            *row.inputs(self.config.model.visible_source),
            train=dropout_key is not None,
            rngs=None if dropout_key is None else {"dropout": dropout_key},
        )

    def readout(self, params: Params, states: jax.Array, language: jax.Array) -> Any:
        variables = self.variables(params, decoding=False)
        return self.model.apply(variables, states, language, method="readout")

    def variables(self, params: Params, decoding: bool = True) -> dict[str, Any]:
        """Decoding takes frozen matrices as quantized, so that its loop holds no float32 copies."""
        if not self.sizes.lora_rank:
            return {"params": params}
        params = lora.joined(params)
        return {"params": quantization.as_quantized(params, QUANTIZED) if decoding else params}
