"""What the trainer and the decoders ask of a system."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from clu.metrics import Average, LastValue

from pg_jax.data.feeding import Feed
from pg_jax.data.store import Pairs, TokenStore
from pg_jax.parallel.host_slice import HostSlice

FROZEN = "frozen"  # The part of `params` that is neither trained nor stored.

Batch = Any  # A tree of arrays, each with one row an example.
Params = Any
Cache = Any  # A tree of arrays, each with one row a sentence being decoded.
Logits = tuple[jax.Array, Cache]  # Those of the next token, and the cache that led to them.
Jit = Callable[..., Callable[..., Any]]  # `jax.jit`, with some of its options filled in.
# Sums with their denominators. A step gives "loss", for speed "tokens", and may give "examples"
# and "flops".
Metrics = dict[str, Average | LastValue]


class State(NamedTuple):
    """Either field may hold several models or optimisers. Generation loads only `params`."""

    step: jax.Array
    params: Params
    optimizer: Any

    def without_frozen(self) -> "State":
        """What a run stores. A base model's weights, under `params["frozen"]`, are read again."""
        return self._replace(params={k: v for k, v in self.params.items() if k != FROZEN})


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
class Decoder:
    """How a model writes. Each row of its cache has N beams, and a sample is a row with one.

    `decoding/copying.py` makes one for a model that knows nothing of beams.
    """

    # (params, B sources) -> their prompts, which serve every output that is drawn for them
    read: Callable[[Params, Pairs], Any]
    # (params, B prompts, BxM keys, N, most steps to come) -> the first logits, for B x M rows
    start: Callable[[Params, Any, jax.Array, int, int], Logits]
    # (params, cache, each beam's parent and last token, each row's step) -> each beam's next logits
    advance: Callable[[Params, Cache, jax.Array, jax.Array, jax.Array], Logits]
    # The tokens that ask for a paraphrase of that `--difference`. Sources get them as their target.
    difference_tag: Callable[[float], Sequence[int]] = lambda difference: ()
    # Gives this decoder anew as a few small programs, compiled with that `jit`. Its method's
    # `log_prob` compiles itself too. Set it to None if you replace a function above.
    in_pieces: Callable[[Jit], "Decoder"] | None = None


@dataclasses.dataclass(frozen=True)
class Method:
    """Pure functions, written for the global batch."""

    init: Callable[[jax.Array], State]
    stages: tuple[Stage, ...]
    decoder: Decoder | None = None  # A judge writes nothing, and has neither this nor the next.
    # log P(target and its end | source), for each row
    log_prob: Callable[[Params, Pairs], jax.Array] | None = None
    # Puts weights from a file into fresh ones. Not pure; runs only where there is no checkpoint.
    warm_start: Callable[[Params], Params] = lambda params: params
    # Patterns for the matrices that decoding and `log_prob` also take in bfloat16 or int8.
    quantized_weights: tuple[str, ...] = ()
    # The parts of `params` whose sizes may change until their stage starts.
    # Decoding must not need them.
    later_networks: tuple[str, ...] = ()
    # Whether the steps take each `block_N` of the state as one stack. See `nn/stacking.py`.
    scans_layers: bool = False
    # (shapes, shardings) -> `params["frozen"]`, for a base that is not a language model
    read_frozen: Callable[[Params, Any], Params] | None = None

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


def pair_shapes(rows: int, width: int, *most_pairs: int) -> Pairs:
    """With `most_pairs`, the rows are packed."""
    shapes = (rows, width), (rows, *most_pairs), (rows, *most_pairs)
    side = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in shapes]
    return Pairs(*side, *side)


def repeat_rows(tree: Any, times: int) -> Any:
    return jax.tree.map(lambda array: jnp.repeat(array, times, axis=0), tree)
