"""A run from top to bottom."""

import contextlib
import functools
import logging
from typing import Any

import jax

from pg_jax import methods, storage
from pg_jax.config import Config, Request, as_json
from pg_jax.errors import UserError
from pg_jax.evaluation.during_training import Validation
from pg_jax.parallel import hosts, sharding
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.saved import description, lock
from pg_jax.saved.model import open_model
from pg_jax.saved.workdir import Workdir
from pg_jax.training import first_state, resuming, run_data, settling, tensorboard
from pg_jax.training.loop import Loop

log = logging.getLogger(__name__)


def train_run(request: Config | Request, path: str) -> None:
    """Trains into a work directory, or goes on from its newest checkpoint. Every host calls it."""
    request = request if isinstance(request, Request) else Request(request)
    config, workdir = request.config, Workdir(path)
    methods.validate(config)
    if hosts.any_host(hosts.on_first_host(config.to_json) != config.to_json()):
        raise UserError("The hosts were given different configs. Run the same command on each.")
    with storage.failures_reported(workdir.root), contextlib.ExitStack() as locked:
        config = sharding.with_rows_for(
            jax.device_count(), resuming.resumed_config(request, workdir)
        )
        mesh = sharding.make_mesh(config.train)

        def set_up() -> dict[str, Any]:
            with storage.failures_reported(workdir.root):
                workdir.require_ours_or_empty()
                locked.enter_context(lock.held(workdir.root))
                settled = settling.settle(config, workdir)
                run_data.prepare(settled, workdir, request.based_on)
                if not workdir.newest_step():
                    start = settled.train.init_from
                    workdir.note_start(open_model(start).lineage if start else [])
                return as_json(settled)

        settled = Config(hosts.on_first_host(set_up))
        if hosts.any_host(not workdir.is_prepared()):
            raise UserError(f"Not every host sees {path}. Use gs:// or a shared file system.")
        _run(settled, workdir, mesh, path)


def _run(config: Config, workdir: Workdir, mesh: jax.sharding.Mesh, path: str) -> None:
    tokenizer, seed = workdir.tokenizer(), config.seed
    method = methods.build(config, tokenizer)
    shardings = sharding.state_shardings(method.state_shapes, mesh)
    has_unused_keys = functools.partial(resuming.has_unused_keys, config)
    state = first_state.restore(workdir.checkpoints, method, shardings, seed, has_unused_keys)
    state = first_state.completed(state, config, method, shardings)
    if (step := int(state.step)) >= method.last_step:
        # A finished run takes new `decode` keys and its base's new place, and keeps the rest.
        taken = {section: config[section].to_dict() for section in ("decode", "model")}
        trained = Config(workdir.config().to_dict() | taken)
        hosts.on_first_host(lambda: workdir.update_config(trained, step))
        log.info(f"{path} is already at step {step}. Raise config.train.steps to train on.")
        return

    data = workdir.prepared(config.data.store)
    if hosts.any_host(data is None) or not data:
        raise UserError("Not every host sees config.data.store. Use gs:// or a shared file system.")
    stores = run_data.open_stores(data)
    open_once = functools.cache(lambda feed: feed(stores, sharding.own_slice(mesh)))
    feeds = [open_once(stage.feed) for stage in method.stages]
    paraphraser = (
        Paraphraser(config, tokenizer, method, None, mesh=mesh) if method.decoder else None
    )
    validation = Validation(
        stores, tokenizer, paraphraser, config.train, workdir.best, method.last_step
    )
    hosts.on_first_host(lambda: workdir.update_config(config, step))

    log.info(
        f"Training {method.count_parameters(frozen=False):,} parameters "
        f"({description.supervision(data)}) on {mesh.size} x {jax.devices()[0].device_kind}."
    )
    if step:
        log.info(f"Resuming from step {step}.")
    with tensorboard.writing(workdir.events, step, config) as writer:
        evaluate_and_sample = functools.partial(validation.evaluate_and_sample, writer)
        loop = Loop(config.train, seed, method, feeds, workdir.checkpoints, writer)
        state = loop.run(state, evaluate_and_sample, workdir.events)
    if jax.process_count() == 1:
        description.remember_digest(workdir, state)
    log.info(f"Done. The model is in {path}.")
