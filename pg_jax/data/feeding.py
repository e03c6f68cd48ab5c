"""Batches of positive pairs, for the methods that learn from them alone."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pg_jax.config import Config
from pg_jax.config.keys import Key, integer, number
from pg_jax.data import batches, packing
from pg_jax.data.batches import BatchShape
from pg_jax.data.examples import POSITIVE
from pg_jax.data.mixture import Mixture
from pg_jax.data.noise import Noise
from pg_jax.data.packing import PackedShape
from pg_jax.data.rare_words import RareWords
from pg_jax.data.store import TokenStore
from pg_jax.errors import UserError
from pg_jax.parallel.host_slice import HostSlice
from pg_jax.text.tokenizers import Tokenizer

KEYS = {
    "train.batch_tokens": Key(
        4096, integer(1), "In a global batch, padding included. It is rounded to whole rows."
    ),
    "train.real_token_share": Key(
        0.88,
        number(0, 0.99),
        "How much of a batch should be real tokens. `lm` takes the shortest [packed "
        "rows](architecture.md#packed-rows) that reach it. Other methods take the fewest batch "
        "shapes that do, and compile each.",
    ),
}
NOISE_KEYS = {
    "noise.deletion": Key(
        0.0, number(0, 1, below=True), "The chance that a source token is deleted (Eq. 6)."
    ),
    "noise.insertion": Key(
        0.0,
        number(0, 1),
        "The chance of a random token before a source token. It is skipped if the row is full.",
    ),
    "noise.reordering": Key(0.0, number(0, 1), "The chance that a source token starts a swap."),
    "noise.distance": Key(5, integer(1), "The farthest apart that two swapped tokens are."),
    "noise.rare_words": Key(
        0.0,
        number(0, 1),
        "In this share of pairs, a word that both sides have becomes one made-up word on both. "
        "That teaches copying. A pair with no such word, or in a full row, stays as it is.",
    ),
}

log = logging.getLogger(__name__)


class Feed(NamedTuple):
    """Gives one host its rows of each batch."""

    training: Callable[[int], Any]  # A pure function of the step within the stage.
    validation: Callable[[], Iterable[Any]]


def feed(
    config: Config,
    tokenizer: Tokenizer,
    split: str,
    shape: BatchShape | PackedShape,
    stores: Mapping[str, TokenStore],
    host_slice: HostSlice,
) -> Feed:
    """Feeds the split "train" or "monolingual", with its held-out examples for validation."""
    train = stores[split]
    validation = stores["validation" if split == "train" else f"{split}_validation"]
    if not train.groups_of(POSITIVE):
        raise UserError(
            f"config.data.{split} has no example to learn from: none is both "
            f"within config.data.max_tokens and, if there are labels, labelled {POSITIVE}."
        )
    if unused := sum(group.size for group in train.groups if group.label != POSITIVE):
        log.info(f"Left out {unused:,} examples that are not labelled {POSITIVE}.")
    mixture = Mixture(config.seed, config.data.temperature, config.train.get("paraphrase_share", 0))
    if split == "train" and "noise" in config:
        mixture = mixture._replace(
            noise=_source_noise(config.noise, tokenizer),
            rare_words=_rare_words(config.noise.rare_words, tokenizer),
        )
    share = config.train.real_token_share
    if isinstance(shape, PackedShape):
        packed = packing.PackedBatches(train, shape, mixture, share)
        log.info(f"A batch has {packed.rows:,} rows of {packed.length:,} tokens.")
        if packed.rows * packed.length > 1.25 * shape.tokens:
            log.warning(
                f"That is more than config.train.batch_tokens={shape.tokens}, as a row must hold "
                "the longest pair. Lower config.train.row_multiple or config.data.max_tokens."
            )
        return Feed(
            partial(packed, host_slice=host_slice),
            partial(packing.evaluation_batches, validation, POSITIVE, shape, host_slice),
        )
    return Feed(
        partial(batches.TrainingBatches(train, shape, mixture, share), host_slice=host_slice),
        partial(batches.evaluation_batches, validation, POSITIVE, shape, host_slice),
    )


def _source_noise(rates: Config, tokenizer: Tokenizer) -> Noise:
    """Returns noise that may insert any token but a marker."""
    markers = [*tokenizer.never_generated, tokenizer.eos]
    insertable = np.setdiff1d(np.arange(tokenizer.vocab_size), markers)
    return Noise(rates.deletion, rates.insertion, rates.reordering, rates.distance, insertable)


def _rare_words(rate: float, tokenizer: Tokenizer) -> RareWords | None:
    if not rate:
        return None
    renaming = RareWords.of(rate, tokenizer.spellings() or [])
    if not all(map(np.any, (renaming.is_capital_V, renaming.is_lower_V, renaming.is_ending_V))):
        raise UserError(
            "config.noise.rare_words spells words from subwords, in upper and lower case, and "
            "this vocabulary has none. Set it to 0."
        )
    return renaming
