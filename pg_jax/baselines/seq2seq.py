"""Training by likelihood, and decoding, for any encoder-decoder of `encoder_decoder.py`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from pg_jax.baselines.encoder_decoder import EncoderDecoder, WordModel
from pg_jax.config import Config
from pg_jax.config.keys import Key, integer, number
from pg_jax.data import feeding, sorting, vectors
from pg_jax.data.batches import BatchShape
from pg_jax.data.store import Pairs, Sentences
from pg_jax.decoding.copying import copying_decoder
from pg_jax.errors import UserError
from pg_jax.method import (
    Method,
    Metrics,
    Params,
    Stage,
    State,
    average,
    count_work,
    pair_shapes,
    repeat_rows,
)
from pg_jax.nn import optimization
from pg_jax.nn.cross_entropy import labels_with_end, sum_log_probs, weighted_cross_entropy
from pg_jax.nn.optimization import Optimizer
from pg_jax.nn.precision import use_bfloat16
from pg_jax.text.tokenizers import Tokenizer

KEYS = {
    "model.layers": Key(1, integer(1), "The encoder and the decoder each have this many."),
    "model.dropout": Key(0.0, number(0, 1, below=True), "In training.", shapes_weights=False),
    **feeding.KEYS,
    **optimization.keys(),
}
WORD_MODEL_KEYS = {
    "model.embedding_width": Key(300, integer(1), "Of a word."),
    "model.hidden": Key(512, integer(1), "Of the recurrent layers."),
    **vectors.KEYS,
    **sorting.KEYS,
    **KEYS,
}


def check(config: Config) -> None:
    if config.data.monolingual:
        raise UserError(
            f"{config.method} learns from pairs only. Leave out config.data.monolingual."
        )


def word_models(
    kind: type[WordModel], config: Config, tokenizer: Tokenizer
) -> tuple[WordModel, WordModel]:
    """Returns the model for decoding, and the one for training."""
    sizes = config.model.to_dict()
    del sizes["vectors"]
    model = kind(vocab_size=tokenizer.vocab_size, **sizes)
    bfloat16 = use_bfloat16(config.train.precision)
    return model.clone(dropout=0.0), model.clone(bfloat16=bfloat16, remat=config.train.remat)


class Seq2Seq:
    """Holds only settings, so every method is a pure function of its arguments.

    The target language's tag comes before the source, and is the decoder's first input.
    """

    def __init__(
        self,
        config: Config,
        tokenizer: Tokenizer,
        model: EncoderDecoder,
        training_model: EncoderDecoder,
    ):
        self.config, self.tokenizer = config, tokenizer
        self.model, self.training_model = model, training_model
        self.latent_width = config.model.get("latent_width", 0)
        self.tags = [tokenizer.turn(language)[-1] for language in tokenizer.languages]
        self.bfloat16 = use_bfloat16(config.train.precision)
        self.optimizer = Optimizer(config.optimizer, [config.train.steps], bfloat16=self.bfloat16)

    def method(self) -> Method:
        stage = self.stage("likelihood", self.config.train.steps, self.step)
        decoder = copying_decoder(self.prefill, self.next_logits)
        return Method(self.init, (stage,), decoder, self.log_prob, self.warm_start)

    def stage(self, name: str, steps: int, step: Any, full_width: bool = False) -> Stage:
        """`full_width` is for a step that pads every batch to the limit anyway."""
        config, train, limit = self.config, self.config.train, self.config.data.max_tokens
        sorted_batches = 0 if full_width else train.get("sorted_batches", 0)
        shape = BatchShape(train.batch_tokens, 2, train.row_multiple, limit, sorted_batches)
        feed = partial(feeding.feed, config, self.tokenizer, "train", shape)
        # A side is at most as wide as its bucket, up to the limit. So the most is computed there.
        return Stage(name, steps, feed, step, self.evaluate, pair_shapes(*shape.largest(limit)))

    def init_params(self, key: jax.Array) -> Params:
        one, z_BxZ = jnp.ones(1, int), jnp.zeros((1, self.latent_width))
        return self.model.init(key, one[None], one, z_BxZ)["params"]

    def init(self, key: jax.Array) -> State:
        params = self.init_params(key)
        return State(jnp.zeros((), jnp.int32), params, self.optimizer.init(params))

    def warm_start(self, params: Params) -> Params:
        if not (path := self.config.model.get("vectors")):
            return params
        return params | {"embedding": vectors.start_from(params["embedding"], self.tokenizer, path)}

    def run(self, params: Params, name: str, *arguments: Any, key: jax.Array | None = None) -> Any:
        """Calls a method of the model. With a key, it runs as in training, with dropout."""
        model, rngs = (self.model, None) if key is None else (self.training_model, {"dropout": key})
        return model.apply({"params": params}, *arguments, method=name, rngs=rngs)

    def with_tag(self, pairs: Pairs, tokens_BxT: jax.Array) -> jax.Array:
        tag_Bx1 = jnp.array(self.tags)[pairs.target_lang_B][:, None]
        return jnp.concatenate([tag_Bx1, tokens_BxT[:, : self.config.data.max_tokens]], axis=1)

    def tagged_source(self, pairs: Pairs) -> Sentences:
        return Sentences(self.with_tag(pairs, pairs.source_BxS), pairs.source_length_B + 1)

    def labels(self, pairs: Pairs) -> tuple[jax.Array, jax.Array]:
        tokens_BxT = pairs.target_BxT[:, : self.config.data.max_tokens]
        return labels_with_end(Sentences(tokens_BxT, pairs.target_length_B), self.tokenizer.eos)

    def teacher_force(
        self,
        params: Params,
        pairs: Pairs,
        key: jax.Array | None = None,
        z_BxZ: jax.Array | None = None,
    ) -> tuple[jax.Array, jax.Array]:
        """Returns two factors of the logits of `labels`. z is the prior's mean by default."""
        inputs_BxT = self.with_tag(pairs, pairs.target_BxT)
        rows, steps = inputs_BxT.shape
        z_BxZ = jnp.zeros((rows, self.latent_width)) if z_BxZ is None else z_BxZ
        encoder_key, decoder_key = (None, None) if key is None else jax.random.split(key)
        source = self.tagged_source(pairs)
        state = self.run(params, "encode", *source, steps, z_BxZ, key=encoder_key)
        features_BxTxF, _ = self.run(params, "decode", state, inputs_BxT, key=decoder_key)
        return self.run(params, "readout", features_BxTxF)

    def cross_entropy(
        self, factors: tuple[jax.Array, jax.Array], labels_BxT: jax.Array, weights_BxT: jax.Array
    ) -> jax.Array:
        total, _ = weighted_cross_entropy(*factors, labels_BxT, weights_BxT, self.bfloat16)
        return total

    def loss(
        self, params: Params, pairs: Pairs, key: jax.Array | None = None
    ) -> tuple[jax.Array, Metrics]:
        labels_BxT, real_BxT = self.labels(pairs)
        total = self.cross_entropy(self.teacher_force(params, pairs, key), labels_BxT, real_BxT)
        return total, {"loss": average(total, real_BxT.sum())}

    def evaluate(self, params: Params, pairs: Pairs) -> Metrics:
        _, metrics = self.loss(params, pairs)
        return metrics

    def step(self, state: State, pairs: Pairs, key: jax.Array) -> tuple[State, Metrics]:
        parts = self.config.train.accumulate
        state, metrics = self.optimizer.train_step(self.loss, state, pairs, key, parts)
        return state, metrics | count_work(pairs)

    def log_prob(self, params: Params, pairs: Pairs) -> jax.Array:
        features_BxTxF, output_VxF = self.teacher_force(params, pairs)
        return sum_log_probs(features_BxTxF @ output_VxF.T, *self.labels(pairs))

    def prefill(
        self, params: Params, sources: Pairs, keys_BxN: jax.Array, steps: int
    ) -> tuple[jax.Array, Any]:
        """A model with a latent variable draws it from the prior, once for each key."""
        tokens_BxS, length_B = repeat_rows(self.tagged_source(sources), keys_BxN.shape[1])
        z_BxZ = jax.vmap(partial(jax.random.normal, shape=(self.latent_width,)))(keys_BxN.ravel())
        state = self.run(params, "encode", tokens_BxS, length_B, steps + 1, z_BxZ)
        return self.next_logits(params, state, tokens_BxS[:, 0], jnp.zeros((), int))

    def next_logits(
        self, params: Params, state: Any, token_B: jax.Array, step_B: jax.Array
    ) -> tuple[jax.Array, Any]:
        features_Bx1xF, state = self.run(params, "decode", state, token_B[:, None])
        features_BxF, output_VxF = self.run(params, "readout", features_Bx1xF[:, 0])
        return features_BxF @ output_VxF.T, state
