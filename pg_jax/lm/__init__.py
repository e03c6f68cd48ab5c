"""The multilingual language model of Guo et al. 2019 (arXiv 1911.03597)."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from pg_jax.config import Config
from pg_jax.data import feeding
from pg_jax.data.batches import BatchShape
from pg_jax.data.store import Pairs
from pg_jax.decoding.search import SharedPrompt
from pg_jax.lm import difference, layout
from pg_jax.lm.keys import RULES, check, later_keys
from pg_jax.lm.layout import Part
from pg_jax.lm.transformer import LayerCache, Transformer
from pg_jax.lm.transformer_config import TransformerConfig
from pg_jax.method import Method, Metrics, Params, Stage, State, average, pair_shapes, repeat_rows
from pg_jax.nn import lora, optimization, quantization
from pg_jax.nn.cross_entropy import weighted_cross_entropy
from pg_jax.nn.precision import use_bfloat16
from pg_jax.text.tokenizers import Tokenizer

__all__ = ["RULES", "build", "check", "later_keys"]  # What `methods` looks for in a method.

_QUANTIZED = ("token_embedding", "output_embedding", "*/kernel")


def build(config: Config, tokenizer: Tokenizer) -> Method:
    lm = LanguageModel(config, tokenizer)
    stages = tuple(lm.stage(name, steps) for name, steps in lm.stage_steps.items())
    shared = SharedPrompt(lm.read_prompt, lm.start_samples, lm.start_beams, lm.next_beam_logits)
    decoding = lm.prefill, lm.next_logits, lm.log_prob
    return Method(
        lm.init,
        stages,
        *decoding,
        shared_prompt=shared,
        quantized_weights=_QUANTIZED,
        difference_tag=lambda asked: lm.tags[difference.asked_level(asked)],
    )


class Row(NamedTuple):
    """A laid-out batch: at each place, the token read and the token to predict."""

    inputs_BxL: jax.Array
    input_parts_BxL: jax.Array
    labels_BxL: jax.Array
    language_BxL: jax.Array  # Of the label.
    in_source_BxL: jax.Array  # Whether the label is one of the x_i of Eq. 3.
    in_target_BxL: jax.Array  # Whether it is one of the y_j, or the end.


class Cache(NamedTuple):
    """Generated tokens follow each row's prompt, over its padding."""

    layers: list[LayerCache]
    prompt_length_B: jax.Array
    language_B: jax.Array

    @property
    def size(self) -> int:
        return jax.tree.leaves(self.layers)[0].shape[2]


class Prompt(NamedTuple):
    """What the model has made of its sources, which serves every output drawn for them."""

    last_BxD: jax.Array
    cache: Cache


def token_weights(row: Row, source_weight: float) -> jax.Array:
    """Guo et al., Eq. 3: source and target tokens both count; markers are given, not predicted.

    With no source this is Eq. 1. With a noisy source it is Eq. 6, except that the first sum is
    then over the noisy tokens too: one causal pass cannot read both versions.
    """
    return source_weight * row.in_source_BxL + row.in_target_BxL


class LanguageModel:
    """Holds only settings, so every method is a pure function of its arguments."""

    def __init__(self, config: Config, tokenizer: Tokenizer):
        self.config, self.tokenizer = config, tokenizer
        sizes = config.model.to_dict()
        for key in ("visible_source", "learned_difference", "pretrained", "base_sha256"):
            del sizes[key]
        self.sizes = TransformerConfig(tokenizer.vocab_size, len(tokenizer.languages), **sizes)
        # This one decodes and ranks, in the precision of the weights that it is given.
        self.model = Transformer(self.sizes)
        bfloat16 = use_bfloat16(config.train.precision)
        options = {name: config.train[name] for name in ("remat", "fused_attention")}
        self.training_model = Transformer(
            dataclasses.replace(self.sizes, bfloat16=bfloat16, **options)
        )
        self.openings = [tokenizer.opening(language) for language in tokenizer.languages]
        self.turns = [tokenizer.turn(language) for language in tokenizer.languages]
        self.tags = tokenizer.encode(
            [tag * config.model.learned_difference for tag in difference.TAGS]
        )
        self.stage_steps = {"parallel": config.train.steps}
        if config.train.monolingual_steps:
            self.stage_steps = {"monolingual": config.train.monolingual_steps, **self.stage_steps}
        trained = lora.ADAPTER if self.sizes.lora_rank else ""
        self.optimizer = optimization.Optimizer(
            config.optimizer, list(self.stage_steps.values()), network=trained
        )

    def init(self, key: jax.Array) -> State:
        token = jnp.zeros((1, 1), jnp.int32)
        params = self.model.init(key, token, token, token, token[None] == 0)["params"]
        params = lora.split(params) if self.sizes.lora_rank else params
        return State(jnp.zeros((), jnp.int32), params, self.optimizer.init(params))

    def stage(self, name: str, steps: int) -> Stage:
        config, parallel = self.config, name == "parallel"
        train, limit = config.train, config.data.max_tokens
        shape = BatchShape(train.batch_tokens, self.markers(parallel), train.row_multiple, limit)
        split = "train" if parallel else "monolingual"
        noise = feeding.source_noise(config.noise, self.tokenizer) if parallel else None
        mixing = config.seed, config.data.temperature, train.real_token_share
        renaming = partial(feeding.rare_words, config.noise.rare_words * parallel, self.tokenizer)
        feed = partial(
            feeding.feed,
            split,
            shape,
            noise,
            renaming,
            *mixing,
            paraphrase_share=train.paraphrase_share,
        )
        step, evaluate = partial(self.step, parallel), partial(self.evaluate, parallel)
        largest_batch = pair_shapes(*shape.largest(2 * limit if parallel else limit))
        return Stage(name, steps, feed, step, evaluate, largest_batch, on_pairs=parallel)

    def markers(self, parallel: bool) -> int:
        """Counts the marker tokens that a row reads at most. It never reads its end."""
        turn = max(map(len, self.turns)) + max(map(len, self.tags))
        return max(map(len, self.openings)) + parallel * turn

    def tag_of(self, pairs: Pairs, parallel: bool) -> layout.Piece:
        """A translation has no tag, nor has monolingual text."""
        if not parallel or not any(self.tags):
            return layout.marker([[]], pairs.target_lang_B * 0)
        tokens_BxP, length_B = layout.marker(self.tags, difference.measured_level(pairs))
        return tokens_BxP, length_B * (pairs.source_lang_B == pairs.target_lang_B)

    def lay_out(
        self, pairs: Pairs, width: int, parallel: bool = True, tag: layout.Piece | None = None
    ) -> Row:
        """`width` bounds source plus target. Monolingual text is `<bos><en> text <eos>`."""
        turns = self.turns if parallel else [[] for _ in self.turns]
        end = [[self.tokenizer.eos]] * len(turns)
        pieces = [
            layout.marker(self.openings, pairs.source_lang_B),
            pairs.source,
            layout.marker(turns, pairs.target_lang_B),
            tag or self.tag_of(pairs, parallel),
            pairs.target,
            layout.marker(end, pairs.target_lang_B),
        ]
        tokens, parts = layout.concatenate(pieces, width + self.markers(parallel) + 1)
        in_source = parts[:, 1:] == Part.SOURCE
        in_target = (parts[:, 1:] == Part.TARGET) | (parts[:, 1:] == Part.END)
        language = jnp.where(in_target, pairs.target_lang_B[:, None], pairs.source_lang_B[:, None])
        return Row(tokens[:, :-1], parts[:, :-1], tokens[:, 1:], language, in_source, in_target)

    def states(
        self,
        model: Transformer,
        params: Params,
        row: Row,
        dropout_key: jax.Array | None = None,
    ) -> Any:
        length = row.inputs_BxL.shape[1]
        mask_BxLxK = layout.attention_mask(row.input_parts_BxL, self.config.model.visible_source)
        return model.apply(
            self.variables(params, decoding=model is self.model),
            row.inputs_BxL,
            jnp.arange(length)[None],
            jnp.where(row.in_target_BxL, row.language_BxL, -1),
            mask_BxLxK,
            train=dropout_key is not None,
            rngs=None if dropout_key is None else {"dropout": dropout_key},
        )

    def loss(
        self, parallel: bool, params: Params, pairs: Pairs, dropout_key: jax.Array | None = None
    ) -> tuple[jax.Array, Metrics]:
        """Returns the summed loss of Eq. 1, 3 or 6, and metrics that add up over a batch."""
        row = self.lay_out(pairs, pairs.target_BxT.shape[1], parallel)
        filler_Bx1 = pairs.target_length_B[:, None] == 0
        row = row._replace(in_target_BxL=row.in_target_BxL & ~filler_Bx1)
        states_BxLxD, _ = self.states(self.training_model, params, row, dropout_key=dropout_key)
        features_BxLxF, output_VxF = self.readout(params, states_BxLxD, row.language_BxL)
        weights_BxL = token_weights(row, self.config.loss.source_weight)
        total, losses_BxL = weighted_cross_entropy(
            features_BxLxF,
            output_VxF,
            row.labels_BxL,
            weights_BxL,
            groups=self.config.train.row_multiple // self.config.train.accumulate,
            bfloat16=self.training_model.config.bfloat16,
        )

        def mean(weights_BxL: jax.Array) -> Any:
            return average(jnp.sum(weights_BxL * losses_BxL), weights_BxL.sum())

        metrics = {"loss": average(total, weights_BxL.sum())}
        if parallel and self.config.loss.source_weight:
            metrics["source_loss"] = mean(row.in_source_BxL)
        for index, language in enumerate(self.tokenizer.languages):
            metrics[f"target_loss/{language}"] = mean(
                row.in_target_BxL & (row.language_BxL == index)
            )
        real_BxL = row.input_parts_BxL < Part.END
        metrics["real_token_share"] = average(real_BxL.sum(), real_BxL.size)
        return total, metrics

    def step(
        self, parallel: bool, state: State, pairs: Pairs, key: jax.Array
    ) -> tuple[State, Metrics]:
        def loss(trained: Params, pairs: Pairs, key: jax.Array) -> tuple[jax.Array, Metrics]:
            params = state.params | {lora.ADAPTER: trained} if self.sizes.lora_rank else trained
            return self.loss(parallel, params, pairs, key)

        parts = self.config.train.accumulate
        state, metrics = self.optimizer.train_step(loss, state, pairs, key, parts)
        tokens = metrics["real_token_share"].total
        length = pairs.target_BxT.shape[1] + self.markers(parallel)
        flops = tokens * float(self.sizes.training_flops_per_token(length))
        return state, metrics | {"tokens": average(tokens), "flops": average(flops)}

    def evaluate(self, parallel: bool, params: Params, pairs: Pairs) -> Metrics:
        _, metrics = self.loss(parallel, params, pairs)
        del metrics["real_token_share"]
        return metrics

    def log_prob(self, params: Params, pairs: Pairs) -> jax.Array:
        """The second sum of Eq. 3."""
        row = self.lay_out(pairs, pairs.source_BxS.shape[1] + pairs.target_BxT.shape[1])
        states_BxLxD, _ = self.states(self.model, params, row)
        logits_BxLxV = self.logits(params, states_BxLxD, row.language_BxL)
        losses_BxL = optax.softmax_cross_entropy_with_integer_labels(logits_BxLxV, row.labels_BxL)
        return -jnp.sum(losses_BxL, axis=1, where=row.in_target_BxL)

    def prefill(
        self, params: Params, sources: Pairs, keys_BxN: jax.Array, steps: int
    ) -> tuple[jax.Array, Cache]:
        """The cache has room for the longest output, however few `steps` are asked for."""
        return self.start_samples(params, self.read_prompt(params, sources), keys_BxN.shape[1])

    def start_samples(
        self, params: Params, prompt: Prompt, samples: int
    ) -> tuple[jax.Array, Cache]:
        return repeat_rows(self.first_logits_and_cache(params, prompt, rivals=1), samples)

    def next_logits(
        self, params: Params, cache: Cache, token_B: jax.Array, step_B: jax.Array
    ) -> tuple[jax.Array, Cache]:
        """Guo et al., Eq. 4."""
        position_B = cache.prompt_length_B + step_B
        seen_Bx1xK = jnp.arange(cache.size) <= position_B[:, None, None]
        logits_Bx1xV, cache = self.read_tokens(params, cache, token_B[:, None], step_B, seen_Bx1xK)
        return logits_Bx1xV[:, 0], cache

    def start_beams(self, params: Params, prompt: Prompt, beams: int) -> tuple[jax.Array, Any]:
        """An input's beams share one row of the cache, and each sees its own ancestors in it."""
        logits_BxV, cache = self.first_logits_and_cache(params, prompt, rivals=beams)
        prompt_Bx1xK = jnp.arange(cache.size) < cache.prompt_length_B[:, None, None]
        return logits_BxV, (cache, jnp.repeat(prompt_Bx1xK, beams, axis=1))

    def next_beam_logits(
        self,
        params: Params,
        state: tuple[Cache, jax.Array],
        parent_BxN: jax.Array,
        token_BxN: jax.Array,
        step_B: jax.Array,
    ) -> tuple[jax.Array, Any]:
        (cache, seen_BxNxK), beams = state, token_BxN.shape[1]
        place_BxN = (cache.prompt_length_B + beams * step_B)[:, None] + jnp.arange(beams)
        seen_BxNxK = jnp.take_along_axis(seen_BxNxK, parent_BxN[..., None], axis=1)
        seen_BxNxK |= jnp.arange(cache.size) == place_BxN[..., None]
        logits_BxNxV, cache = self.read_tokens(params, cache, token_BxN, step_B, seen_BxNxK)
        return logits_BxNxV, (cache, seen_BxNxK)

    def read_prompt(self, params: Params, sources: Pairs) -> Prompt:
        """Reads the prompt of Eq. 4. With one language on both sides, it asks for a paraphrase.

        In the place of a target, `sources` has the tag to ask for, if any.
        """
        no_target = sources._replace(target_length_B=0 * sources.target_length_B)
        row = self.lay_out(no_target, sources.source_BxS.shape[1], tag=sources.target)
        states_BxLxD, layers = self.states(self.model, params, row)
        precision = quantization.precision_of_tree(self.variables(params))
        if self.sizes.traits.exact_cache:
            precision = "float32"
        layers = jax.tree.map(lambda x: quantization.quantize(x, precision), layers)
        length_B = jnp.sum(row.input_parts_BxL < Part.TARGET, axis=1)
        last_BxD = states_BxLxD[jnp.arange(len(length_B)), length_B - 1]
        return Prompt(last_BxD, Cache(layers, length_B, sources.target_lang_B))

    def first_logits_and_cache(
        self, params: Params, prompt: Prompt, rivals: int
    ) -> tuple[jax.Array, Cache]:
        """Gives the first logits, and a cache with room for `rivals` tokens at every step.

        Its size is that for the longest prompt that the model takes.
        """
        limit, cache = self.config.data.max_tokens, prompt.cache
        more = limit + self.markers(parallel=True) + rivals * (limit + 1) - cache.size
        layers = jax.tree.map(
            lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, more), (0, 0)]), cache.layers
        )
        return self.logits(params, prompt.last_BxD, cache.language_B), cache._replace(layers=layers)

    def read_tokens(
        self,
        params: Params,
        cache: Cache,
        token_BxN: jax.Array,
        step_B: jax.Array,
        seen_BxNxK: jax.Array,
    ) -> tuple[jax.Array, Cache]:
        """Reads N tokens in each row, which are rivals for one position, into the next N places."""
        result: Any = self.model.apply(
            self.variables(params),
            token_BxN,
            (cache.prompt_length_B + step_B)[:, None],
            cache.language_B[:, None],
            seen_BxNxK,
            cache.layers,
            cache.prompt_length_B + token_BxN.shape[1] * step_B,
        )
        states_BxNxD, layers = result
        logits_BxNxV = self.logits(params, states_BxNxD, cache.language_B[:, None])
        return logits_BxNxV, cache._replace(layers=layers)

    def readout(self, params: Params, states: jax.Array, language: jax.Array) -> Any:
        variables = self.variables(params, decoding=False)
        return self.model.apply(variables, states, language, method=Transformer.readout)

    def logits(self, params: Params, states: jax.Array, language: jax.Array) -> Any:
        return self.model.apply(self.variables(params), states, language, method=Transformer.logits)

    def variables(self, params: Params, decoding: bool = True) -> dict[str, Any]:
        """Decoding takes frozen matrices as packed, so that its loop holds no float32 copies."""
        if not self.sizes.lora_rank:
            return {"params": params}
        params = lora.joined(params)
        return {"params": quantization.as_quantized(params, _QUANTIZED) if decoding else params}
