"""`config.data.store`: a folder of prepared data that many runs share."""

import contextlib
import logging

from etils import epath

from pg_jax import storage
from pg_jax.data import readers
from pg_jax.data.files import MissingError
from pg_jax.data.preparing import steps
from pg_jax.data.preparing.prepared import Prepared, Recipe, key_of
from pg_jax.saved import lock

log = logging.getLogger(__name__)


def places(store: str, run: epath.Path, last_found_in: str | None) -> list[epath.Path]:
    """Where a run's store may be, best first. The data's key tells which of them is right.

    A relative name may have been given in another directory. Runs that noted no place, and those
    that moved together with their store, usually lie below that directory.
    """
    if (named := storage.path(store)).is_absolute():
        return [named]
    noted = [storage.path(last_found_in)] if last_found_in else []
    above = [] if storage.is_remote(run) else run.parents
    return [named.resolve(), *noted, *(folder / named for folder in above)]


def find_or_prepare(store: epath.Path, recipe: Recipe) -> Prepared:
    """Each version of the data has a folder of its own, so no run's data changes under it."""
    try:
        data_sha256 = recipe.fingerprints()
    except MissingError:
        if not (data := _made_from_absent_files(store, recipe)):
            raise
        log.warning(f"Some of the data's files are not here, so {data.folder} is used unchecked.")
        return data
    if (data := Prepared(store / key_of(recipe.settings(), data_sha256))).record():
        log.info(f"Using the data prepared in {data.folder}.")
        return data
    with lock.held(data.folder):
        steps.prepare(recipe, data, data_sha256)
    return data


def _made_from_absent_files(store: epath.Path, recipe: Recipe) -> Prepared | None:
    """The newest that was made with these settings from files of these names.

    The files that are here must be unchanged.
    """
    wanted = recipe.settings(), recipe.files()
    found = (Prepared(folder) for folder in storage.matching(store, "*") if folder.is_dir())
    found = (data for data in found if data.record())
    fitting = [p for p in found if (p.record()["settings"], p.record()["files"]) == wanted]
    for key, spec in recipe.files().items():
        with contextlib.suppress(MissingError):
            present = readers.fingerprint(spec)
            fitting = [data for data in fitting if data.record()["data_sha256"][key] == present]
    return max(fitting, key=lambda data: data.record()["time"], default=None)
