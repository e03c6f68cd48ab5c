"""The judge as a method: an entailment model, tuned with LoRA on pairs labelled right or wrong."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from pg_jax import storage
from pg_jax.config import Config
from pg_jax.config.keys import Key, choice, integer, text
from pg_jax.config.registry import register
from pg_jax.errors import UserError, nearest_multiples
from pg_jax.judge import batches, classifiers, deberta, deberta_weights
from pg_jax.judge.batches import Labelled
from pg_jax.method import FROZEN, Method, Metrics, Params, Stage, State, average
from pg_jax.nn import lora, optimization, stacking
from pg_jax.nn.precision import use_bfloat16
from pg_jax.parallel import in_step, sharding
from pg_jax.pretrained import hub
from pg_jax.text.tokenizers import Tokenizer

KEYS = {
    "model.pretrained": Key(
        "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
        text,
        "The Hugging Face name or the folder of a DeBERTa-v3 with an `entailment` label.",
    ),
    "model.lora_rank": Key(8, integer(1, 1024), "Of the adapter."),
    "model.base_sha256": Key(
        "",
        text,
        "Of an adapter's base. A run fills it in. Give it to insist on one base.",
        shapes_weights=False,
    ),
    "tokenizer.kind": Key("encoder", choice("encoder"), "A judge has its base's vocabulary."),
    "train.batch_size": Key(
        32, integer(1), "Pairs in a global batch. Changing it changes the batches.", may_change=True
    ),
    **optimization.keys(),
}


def build(config: Config, tokenizer: Tokenizer) -> Method:
    tuning, rows = Tuning(config), config.train.batch_size
    frame = tokenizer.opening(tokenizer.languages[0])[0], tokenizer.eos
    shapes = [(rows, batches.width_for(2 * config.data.max_tokens + batches.MARKERS)), (rows,)]
    tokens, lengths = (jax.ShapeDtypeStruct(shape, jnp.int32) for shape in shapes)
    stage = Stage(
        "labels",
        config.train.steps,
        functools.partial(batches.feed, frame, rows, config.seed),
        tuning.step,
        lambda params, batch: tuning.loss(params, batch)[1],
        Labelled(tokens, lengths, jax.ShapeDtypeStruct((rows,), bool)),
    )
    return Method(tuning.init, (stage,), scans_layers=True, read_frozen=tuning.read_base)


def check(config: Config) -> None:
    size, multiple = config.train.batch_size, config.train.row_multiple
    if size % multiple:
        raise UserError(
            f"config.train.batch_size must be a multiple of config.train.row_multiple={multiple}, "
            f"such as {nearest_multiples(size, multiple)}."
        )


class Tuning:
    """Holds only settings, so every method is a pure function of its arguments."""

    def __init__(self, config: Config):
        self.base, self.parts = config.model.pretrained, config.train.accumulate
        sizes, self.entailment = classifiers.tunable(self.base)
        self.sizes, self.least = sizes, config.decode.min_confidence
        bfloat16 = use_bfloat16(config.train.precision)
        adapted = sizes._replace(lora_rank=config.model.lora_rank)
        self.network = deberta.Deberta(adapted, bfloat16, config.train.remat)
        self.optimizer = optimization.Optimizer(
            config.optimizer, [config.train.steps], network=lora.ADAPTER, bfloat16=bfloat16
        )

    def init(self, key: jax.Array) -> State:
        tokens = jnp.zeros((1, 2), jnp.int32)
        whole = self.network.init(key, tokens, tokens[:, 0])["params"]
        params = lora.split(whole)
        # To look a row up in bfloat16, a CPU would widen the whole table at every step.
        params[FROZEN]["embeddings"] = whole["embeddings"]
        return State(jnp.zeros((), jnp.int32), params, self.optimizer.init(params))

    def read_base(self, shapes: Params, shardings: Any) -> Params:
        def read(part: str) -> Params:
            arrays = deberta_weights.read_part(file, self.sizes, part, shapes[part])
            arrays = jax.tree.map(lambda x, like: x.astype(like.dtype), arrays, shapes[part])
            return sharding.from_every_host(arrays, shardings[part])

        with storage.local_copy(hub.find(self.base, hub.WEIGHTS)) as file:
            return {part: read(part) for part in shapes}

    def loss(self, params: Params, batch: Labelled) -> tuple[jax.Array, Metrics]:
        """The summed cross-entropy of the labels, with entailment standing for right."""
        tokens_BxL, length_B, right_B = in_step.constrain_rows(batch)
        weights = {"params": lora.joined(in_step.gather(stacking.stack(params)))}
        logits_BxC: Any = self.network.apply(weights, tokens_BxL, length_B)
        log_odds_B = classifiers.log_odds(logits_BxC, self.entailment)
        losses_B = optax.sigmoid_binary_cross_entropy(log_odds_B, right_B)
        real_B, passed_B = length_B > 0, jax.nn.sigmoid(log_odds_B) >= self.least

        def mean(values_B: jax.Array, among_B: jax.Array) -> Any:
            return average(jnp.sum(values_B, where=among_B), among_B.sum())

        return jnp.sum(losses_B, where=real_B), {
            "loss": mean(losses_B, real_B),
            "accuracy": mean((log_odds_B > 0) == right_B, real_B),
            "right_passed": mean(passed_B, real_B & right_B),
            "wrong_passed": mean(passed_B, real_B & ~right_B),
        }

    def step(self, state: State, batch: Labelled, key: jax.Array) -> tuple[State, Metrics]:
        def loss(adapter: Params, batch: Labelled, _: jax.Array) -> tuple[jax.Array, Metrics]:
            return self.loss(state.params | {lora.ADAPTER: adapter}, batch)

        state, metrics = self.optimizer.train_step(loss, state, batch, key, self.parts)
        work = {"tokens": average(batch.length_B.sum()), "examples": average(len(batch.length_B))}
        return state, metrics | work


register("judge", KEYS, build, check)
