"""Batches of positive pairs, for the methods that learn from them alone."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pg_jax.config import Config, integer, number
from pg_jax.data.batches import BatchShape, TrainingBatches, evaluation_batches
from pg_jax.data.examples import POSITIVE
from pg_jax.data.noise import Noise
from pg_jax.data.rare_words import RareWords
from pg_jax.data.store import TokenStore
from pg_jax.errors import UserError
from pg_jax.parallel.host_slice import HostSlice
from pg_jax.text.tokenizers import Tokenizer

RULES = {"train.batch_tokens": integer(1), "train.real_token_share": number(0, 0.99)}
NOISE_RULES = {
    "noise.deletion": number(0, 1, below=True),
    "noise.insertion": number(0, 1),
    "noise.reordering": number(0, 1),
    "noise.distance": integer(1),
    "noise.rare_words": number(0, 1),
}

log = logging.getLogger(__name__)


class Feed(NamedTuple):
    """Gives one host its rows of each batch."""

    training: Callable[[int], Any]  # A pure function of the step within the stage.
    validation: Callable[[], Iterable[Any]]


def source_noise(rates: Config, tokenizer: Tokenizer) -> Noise:
    """Returns noise that may insert any token but a marker."""
    markers = [*tokenizer.never_generated, tokenizer.eos]
    insertable = np.setdiff1d(np.arange(tokenizer.vocab_size), markers)
    return Noise(rates.deletion, rates.insertion, rates.reordering, rates.distance, insertable)


def rare_words(rate: float, tokenizer: Tokenizer) -> RareWords | None:
    if not rate:
        return None
    renaming = RareWords.of(rate, tokenizer.spellings() or [])
    if not all(map(np.any, (renaming.is_capital_V, renaming.is_lower_V, renaming.is_ending_V))):
        raise UserError(
            "config.noise.rare_words spells words from subwords, in upper and lower case, and "
            "this vocabulary has none. Set it to 0."
        )
    return renaming


def feed(
    split: str,
    shape: BatchShape,
    noise: Noise | None,
    renaming: Callable[[], RareWords | None],
    seed: int,
    temperature: float,
    real_token_share: float,
    stores: Mapping[str, TokenStore],
    host_slice: HostSlice,
    paraphrase_share: float = 0.0,
) -> Feed:
    """Feeds the split "train" or "monolingual", with its held-out examples for validation.

    `renaming` is called only here, as a plan's stand-in tokenizer has no pieces to spell with.
    """
    train = stores[split]
    validation = stores["validation" if split == "train" else f"{split}_validation"]
    if not any(group.label == POSITIVE for group in train.groups):
        raise UserError(
            f"config.data.{split} has no example to learn from: none is both "
            f"within config.data.max_tokens and, if there are labels, labelled {POSITIVE}."
        )
    if unused := sum(group.size for group in train.groups if group.label != POSITIVE):
        log.info(f"Left out {unused:,} examples that are not labelled {POSITIVE}.")
    batches = TrainingBatches(
        train,
        POSITIVE,
        shape,
        seed,
        temperature,
        noise,
        real_token_share,
        renaming(),
        paraphrase_share,
    )
    return Feed(
        partial(batches, host_slice=host_slice),
        partial(evaluation_batches, validation, POSITIVE, shape, host_slice),
    )
