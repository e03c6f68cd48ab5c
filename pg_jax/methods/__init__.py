"""The interface through which the training loop and the decoders use every method.

A method is a module of this package with `RULES` (its own config keys), `check(config)` (what
must hold between keys) and `build(config, tokenizer) -> Method`. It may also have `SIZE_KEYS` and
`later_keys`, which `size_keys` and `later_keys` below explain. Modules whose names start with an
underscore hold what several methods share.
"""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from clu.metrics import Average

from pg_jax import config as configs
from pg_jax.config import Config
from pg_jax.data.store import Pairs, TokenStore
from pg_jax.decoding.search import SharedPrompt
from pg_jax.errors import UserError
from pg_jax.models.lora import FROZEN
from pg_jax.parallel.host_slice import HostSlice
from pg_jax.text.tokenizers import WORD_KINDS, Tokenizer

Batch = Any  # A tree of arrays, each with one row an example.
Params = Any
Cache = Any  # A tree of arrays, each with one row a sentence being decoded.
# Sums with their denominators. A step gives "loss", for speed "tokens", and may give "examples"
# and "flops".
Metrics = dict[str, Average]


class State(NamedTuple):
    """Either field may hold several models or optimisers. Generation loads only `params`."""

    step: jax.Array
    params: Params
    optimizer: Any

    def without_frozen(self) -> "State":
        """What a run stores. A base model's weights, under `params["frozen"]`, are read again."""
        return self._replace(params={k: v for k, v in self.params.items() if k != FROZEN})


class Feed(NamedTuple):
    """Gives one host its rows of each batch."""

    training: Callable[[int], Batch]  # A pure function of the step within the stage.
    validation: Callable[[], Iterable[Batch]]


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    feed: Callable[[Mapping[str, TokenStore], HostSlice], Feed]
    step: Callable[[State, Batch, jax.Array], tuple[State, Metrics]]
    evaluate: Callable[[Params, Batch], Metrics]
    largest_batch: Batch  # Shapes only, for `pg-jax plan`.
    on_pairs: bool = True  # Only then are outputs scored, and the best weights kept.


@dataclasses.dataclass(frozen=True)
class Method:
    """Pure functions, written for the global batch."""

    init: Callable[[jax.Array], State]
    stages: tuple[Stage, ...]
    # (params, B sources, BxN keys, most steps to come) -> the first token's logits, for B x N rows
    prefill: Callable[[Params, Pairs, jax.Array, int], tuple[jax.Array, Cache]]
    # (params, cache, each row's last token, the step at which it came) -> the next logits
    next_logits: Callable[[Params, Cache, jax.Array, jax.Array], tuple[jax.Array, Cache]]
    # log P(target and its end | source), for each row
    log_prob: Callable[[Params, Pairs], jax.Array]
    # Puts weights from a file into fresh ones. Not pure; runs only where there is no checkpoint.
    warm_start: Callable[[Params], Params] = lambda params: params
    # Without it, each beam has a copy of the cache of `prefill` and `next_logits`.
    shared_prompt: SharedPrompt | None = None
    # Patterns for the matrices that decoding and `log_prob` also take in bfloat16 or int8.
    packed_weights: tuple[str, ...] = ()
    # The parts of `params` whose sizes `later_keys` can change. Decoding must not need them.
    later_networks: tuple[str, ...] = ()
    # The tokens that ask for a paraphrase of that `--difference`. Sources get them as their target.
    difference_tag: Callable[[float], Sequence[int]] = lambda difference: ()

    @property
    def last_step(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @functools.cached_property
    def state_shapes(self) -> State:
        return jax.eval_shape(self.init, jax.random.key(0))

    def count_parameters(self, frozen: bool = True) -> int:
        state = self.state_shapes if frozen else self.state_shapes.without_frozen()
        return sum(array.size for array in jax.tree.leaves(state.params))


def average(total: Any, count: Any = 1) -> Average:
    return Average(jnp.asarray(total, jnp.float32), jnp.asarray(count, jnp.float32))


def count_work(*classes: Pairs) -> Metrics:
    """Counts what speed is measured in. One row of every class makes one example."""
    tokens = [jnp.sum(pairs.source_length_B + pairs.target_length_B) for pairs in classes]
    examples = len(classes[0].source_BxS)
    return {"tokens": average(functools.reduce(jnp.add, tokens)), "examples": average(examples)}


def pair_shapes(rows: int, width: int) -> Pairs:
    side = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in [(rows, width), (rows,), (rows,)]]
    return Pairs(*side, *side)


def repeat_rows(tree: Any, times: int) -> Any:
    return jax.tree.map(lambda array: jnp.repeat(array, times, axis=0), tree)


def validate(config: Config) -> None:
    module = _module(config)
    configs.validate(config, module.RULES)
    if config.tokenizer.kind == "pretrained" and not config.model.get("pretrained"):
        raise UserError("config.tokenizer.kind=pretrained needs lm and config.model.pretrained.")
    if config.model.get("vectors") and config.tokenizer.kind not in WORD_KINDS:
        raise UserError("config.model.vectors needs config.tokenizer.kind=words or copying.")
    module.check(config)


def build(config: Config, tokenizer: Tokenizer) -> Method:
    check_round_trip(config.decode.via, tokenizer.languages)
    return _module(config).build(config, tokenizer)


def check_round_trip(via: str, languages: Sequence[str]) -> None:
    if via == "auto" and len(languages) < 2:
        raise UserError("A round trip needs translations, but the data is in one language.")
    if via not in ("", "auto", *languages):
        known = ", ".join(languages)
        raise UserError(f"config.decode.via is {via!r}, but must be auto or one of {known}.")


def size_keys(config: Config) -> tuple[str, ...]:
    """Returns patterns for the keys outside `config.model` that set the shapes of weights."""
    return getattr(_module(config), "SIZE_KEYS", ())


def later_keys(saved: Config, config: Config, step: int) -> tuple[str, ...]:
    """Returns patterns for the keys that may change, as the first `step` steps did not use them."""
    return getattr(_module(saved), "later_keys", lambda *_: ())(saved, config, step)


def _module(config: Config) -> ModuleType:
    name = config.get("method")
    names = (module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")
    if need := configs.choice(*names)(name):
        raise UserError(f"config.method is {name!r}, but must be {need}.")
    return importlib.import_module(f"{__name__}.{name}")
