"""Tunes an adapter to prefer its right outputs, and corrections of its bad ones, to the bad ones.

The loss needs no reference model, as in Xu et al. 2024 (contrastive preference optimisation).
"""

import dataclasses
import logging
import random
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import unflatten_dict

from pg_jax import methods
from pg_jax.lm.decoding import decoder
from pg_jax.lm.model import LanguageModel
from pg_jax.method import FROZEN
from pg_jax.nn.lora import ADAPTER
from pg_jax.pretrained import weights
from pg_jax.saved import checkpoints
from pg_jax.saved.model import SavedModel
from studies.labels import Labelled
from studies.ready_english import trees

_MARGIN = 2.0  # In nats. A wrong output is pushed down until it is this far below the right ones.
_LIKELIHOOD_WEIGHT = 0.3  # Without this term, the right outputs sink along with the wrong ones.
_LEARNING_RATE, _WARMUP_STEPS, _ROWS = 3e-4, 5, 2

log = logging.getLogger(__name__)


def choices(
    labelled: Iterable[Labelled], model: SavedModel, difference: float
) -> list[trees.Choice]:
    """A trivial output counts as wrong here, since it would take the place of a useful one."""
    tokenizer, by_source = model.tokenizer, defaultdict(list)
    tag = decoder(LanguageModel(model.config, tokenizer)).difference_tag(difference)
    for row in labelled:
        by_source[row.source].append(row)

    def encoded(texts: Iterable[str]) -> list[trees.Ids]:
        return [(*ids, tokenizer.eos) for ids in tokenizer.encode(list(dict.fromkeys(texts)))]

    found = []
    for source, rows in by_source.items():
        (ids,) = tokenizer.encode([source])
        prompt = *tokenizer.opening("en"), *ids, *tokenizer.turn("en"), *tag
        wrong = [row.output for row in rows if row.label != "good"]
        right = [row.output if row.label == "good" else row.correction for row in rows]
        if right := [text for text in right if text and text not in (source, *wrong)]:
            found.append(trees.Choice(prompt, encoded(right), encoded(wrong)))
    return found


def loss(log_prob_S: jax.Array, row: trees.Row) -> jax.Array:
    """Summed over a row's choices, each of which counts the same however many outputs it has."""
    real_S = row.choice_S >= 0
    same_SxS = row.choice_S[:, None] == row.choice_S
    rivals_SxS = jnp.where(same_SxS & row.right_S, log_prob_S, -1e9)
    lead_S = log_prob_S - jax.nn.logsumexp(rivals_SxS, axis=1)
    each_S = jnp.where(
        row.right_S, -_LIKELIHOOD_WEIGHT * log_prob_S, jax.nn.softplus(lead_S + _MARGIN)
    )
    alike_S = jnp.sum(same_SxS & (row.right_S[:, None] == row.right_S), axis=1)
    return jnp.sum(each_S / alike_S, where=real_S)


def tuned(
    model: SavedModel,
    found: list[trees.Choice],
    size: trees.Size = trees.Size(),  # noqa: B008
) -> SavedModel:
    """One pass over the choices."""
    config, method = model.config, methods.build(model.config, model.tokenizer)
    lm, shuffler = LanguageModel(config, model.tokenizer), random.Random(config.seed)
    rows = trees.packed(shuffler.sample(found, len(found)), size)
    shuffler.shuffle(rows)
    rows += [[]] * (-len(rows) % _ROWS)
    steps, warmup = len(rows) // _ROWS, min(_WARMUP_STEPS, len(rows) // _ROWS // 2)
    rate = optax.warmup_cosine_decay_schedule(_LEARNING_RATE / 5, _LEARNING_RATE, warmup, steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate, b2=0.98))

    def mean_loss(adapter: Any, frozen: Any, batch: trees.Row) -> jax.Array:
        params, english_BxL = {ADAPTER: adapter, FROZEN: frozen}, 0 * batch.token_L
        states_BxLxD: Any = lm.training_model.apply(
            lm.variables(params, decoding=False),
            batch.token_L,
            batch.position_L,
            english_BxL,
            batch.sees_LxL,
        )
        features_BxLxF, output_VxF = lm.readout(params, states_BxLxD, english_BxL)
        log_prob_BxS = jax.vmap(trees.log_probs)(features_BxLxF @ output_VxF.T.astype(float), batch)
        return jax.vmap(loss)(log_prob_BxS, batch).sum() / (batch.choice_S.max(axis=1) + 1).sum()

    @jax.jit
    def step(adapter: Any, moments: Any, frozen: Any, batch: trees.Row) -> tuple[Any, Any, Any]:
        value, gradient = jax.value_and_grad(mean_loss)(adapter, frozen, batch)
        updates, moments = optimizer.update(gradient, moments)
        return optax.apply_updates(adapter, updates), moments, value

    base = config.model.pretrained, config.model.blocks, method.state_shapes.params[FROZEN]
    frozen = jax.device_put(weights.load(*base))
    adapter = unflatten_dict(dict(model.checked_weights(method)), sep="/")[ADAPTER]
    adapter, losses = jax.device_put(adapter), []
    moments = optimizer.init(adapter)
    for number in range(steps):
        own = [trees.laid_out(row, size) for row in rows[number * _ROWS :][:_ROWS]]
        batch = trees.Row(*map(np.stack, zip(*own, strict=True)))
        adapter, moments, value = step(adapter, moments, frozen, batch)
        losses.append(float(value))
        if len(losses) % 10 == 0 or len(losses) == steps:
            log.info(f"mistakes step {len(losses)}/{steps}: loss {np.mean(losses[-10:]):.3f}")
    arrays = checkpoints.by_name(jax.device_get({ADAPTER: adapter}))
    return dataclasses.replace(model, weights=lambda: iter(arrays.items()))
