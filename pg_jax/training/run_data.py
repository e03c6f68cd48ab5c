"""Finds or prepares the data that a settled config names."""

import logging
import shutil
import tempfile

from etils import epath

from pg_jax import storage
from pg_jax.config import Config, split_list
from pg_jax.data.files import MissingError
from pg_jax.data.preparing import steps
from pg_jax.data.preparing.prepared import Prepared, Recipe
from pg_jax.data.store import TokenStore
from pg_jax.errors import StorageError, UserError
from pg_jax.pretrained import hub
from pg_jax.saved import shared_store
from pg_jax.saved.model import open_model
from pg_jax.saved.workdir import Workdir

log = logging.getLogger(__name__)


def prepare(config: Config, workdir: Workdir, based_on: str) -> None:
    """Leaves a tokenizer in the work directory, and token stores there or in `data.store`."""
    started, store = workdir.newest_step(), config.data.store
    tokenizer = workdir.tokenizer().model if started else None
    if started and (data := workdir.prepared(store)) and _has_tokenizer(data, tokenizer):
        return
    recipe = recipe_of(config, tokenizer)
    if not started and _is_left_with_its_data(workdir, recipe):
        return
    data_sha256 = {} if store else recipe.fingerprints()  # A missing file leaves no folder behind.
    if not started:
        workdir.claim(config, based_on)
    if store:
        data = shared_store.find_or_prepare(storage.path(store), recipe)
    else:
        steps.prepare(recipe, data := Prepared(workdir.data), data_sha256)
    if started and not _has_tokenizer(data, tokenizer):
        raise UserError(
            f"{workdir.root} was trained with another tokenizer than the one in {data.folder}. "
            "Give the config.data.store that it had."
        )
    workdir.adopt(data)


def open_stores(data: Prepared) -> dict[str, TokenStore]:
    """Copies remote stores whole, because the very first batch draws from all over them."""
    stores, temporary = data.stores(), tempfile.gettempdir()
    if needed := sum(store.bytes_to_copy() for store in stores.values()):
        if needed > (free := shutil.disk_usage(temporary).free):
            raise StorageError(
                f"The token stores in {data.folder} take {needed / 1e6:,.0f} MB, but {temporary} "
                f"has {free / 1e6:,.0f} MB free. Set TMPDIR to a folder on a larger disk."
            )
        log.info(f"Copying the token stores ({needed / 1e6:,.0f} MB) to {temporary}.")
    for store in stores.values():
        store.open_arrays()
    return stores


def prepare_store(config: Config) -> epath.Path:
    """Prepares the data in `data.store`, with no work directory."""
    if not config.data.store:
        raise UserError("Say where the prepared data goes: --config.data.store=FOLDER.")
    with storage.failures_reported(store := storage.path(config.data.store)):
        return shared_store.find_or_prepare(store, recipe_of(config)).folder


def left_out(config: Config) -> dict[str, int]:
    """What the config would drop from `data.train`, by a preparation that is thrown away."""
    pairs_alone = Config(config.data.to_dict() | {"monolingual": ""})
    with tempfile.TemporaryDirectory() as folder, storage.failures_reported(epath.Path(folder)):
        trial = Prepared(epath.Path(folder))
        steps.prepare(recipe_of(config)._replace(data=pairs_alone), trial, {})
        return trial.record()["left_out"]


def recipe_of(config: Config, own_tokenizer: bytes | None = None) -> Recipe:
    """A run that has its own copy of the tokenizer no longer needs the model it started from."""
    if not config.data.train:
        raise UserError("This config needs data: give --config.data.train=FILES.")
    classes = split_list(config.get("critic", {}).get("labels", ""))
    recipe = Recipe(config.data, config.tokenizer, classes=classes)
    # An encoder's vocabulary has no token for a language, so it takes those of the new data.
    if (start := config.train.init_from) and config.tokenizer.kind != "encoder":
        return recipe._replace(given_tokenizer=own_tokenizer or open_model(start).tokenizer.model)
    if pretrained := config.model.get("pretrained"):
        return recipe._replace(pretrained_vocabulary=hub.find(pretrained, "tokenizer.json"))
    return recipe


def _is_left_with_its_data(workdir: Workdir, recipe: Recipe) -> bool:
    """Whether a run that saved no checkpoint has prepared this data from files that are gone."""
    data = workdir.prepared(recipe.data.store) if workdir.is_prepared() else None
    made = data.record() if data else {}
    if (made.get("settings"), made.get("files")) != (recipe.settings(), recipe.files()):
        return False
    try:
        recipe.fingerprints()
    except MissingError:
        log.warning("Some of the data's files are gone; using the run's token store.")
        return True
    return False


def _has_tokenizer(data: Prepared, tokenizer: bytes | None) -> bool:
    return data.tokenizer_file.exists() and data.tokenizer_file.read_bytes() == tokenizer
