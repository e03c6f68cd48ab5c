"""Finds a pretrained model's files, in a folder or on the Hugging Face hub."""

import contextlib
import functools
import logging
import shlex
from collections.abc import Iterator

from etils import epath

from pg_jax import storage
from pg_jax.errors import UnreachableError, UserError, first_line

_PATIENCE_SECONDS = 8
ENCODER_FILES = ("config.json", "tokenizer.json", "model.safetensors")
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
_LOG_IN = "run `hf auth login` or set HF_TOKEN, on every host"
_LARGE_BYTES = 50_000_000

log = logging.getLogger(__name__)


class NoSuchFileError(UserError):
    pass


@functools.cache
def find(model: str, name: str) -> epath.Path:
    """`model` is a folder or a hub name. A file from the hub is downloaded once, and cached."""
    folder = storage.path(model)
    if not folder.is_dir():
        return epath.Path(_download(model, name))
    if not (folder / name).exists():
        raise NoSuchFileError(f"The folder {model} has no {name}.")
    return folder / name


def weight_files(model: str) -> list[epath.Path]:
    """One file, or the shards that an index lists."""
    if not _is_in_the_cache(model, INDEX):  # A cached model must open with no network.
        with contextlib.suppress(NoSuchFileError):
            return [find(model, WEIGHTS)]
    try:
        index = find(model, INDEX)
    except NoSuchFileError:
        raise UserError(
            f"{model} has no {WEIGHTS}, whole or in shards. Weights in any other format can be "
            "converted with `save_pretrained` in transformers."
        ) from None
    try:
        names = sorted(set(map(str, storage.read_json(index)["weight_map"].values())))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{index} is damaged.") from None
    return [find(model, name) for name in names]


@contextlib.contextmanager
def also_needed(model: str) -> Iterator[None]:
    """If the hub is out of reach, the message names this model too, which would be asked next."""
    try:
        yield
    except UnreachableError as error:
        if not model or storage.path(model).is_dir() or _is_in_the_cache(model, WEIGHTS):
            raise
        raise UnreachableError(f"{error}\n{_download_command(model)}") from error


def _download_command(model: str) -> str:
    return f"  hf download {shlex.quote(model)} --include='*.json' --include='model*.safetensors'"


def _is_in_the_cache(model: str, name: str) -> bool:
    import huggingface_hub as hub
    from huggingface_hub import errors

    with contextlib.suppress(errors.HFValidationError):
        return isinstance(hub.try_to_load_from_cache(model, name), str)
    return False


def _download(model: str, name: str) -> str:
    import huggingface_hub as hub
    from huggingface_hub import constants, errors

    try:
        if isinstance(cached := hub.try_to_load_from_cache(model, name), str):
            return cached
        # The download retries for minutes, so first ask a question that fails fast.
        file = hub.get_hf_file_metadata(hub.hf_hub_url(model, name), timeout=_PATIENCE_SECONDS)
        if file.size and file.size > _LARGE_BYTES:  # The client shows its progress bar unexplained.
            log.info(f"Downloading {name} of {model}, {file.size / 1e6:,.0f} MB. It is kept.")
        return str(hub.hf_hub_download(model, name))
    except errors.GatedRepoError:
        raise UserError(
            f"{model} is gated. Accept its terms at https://huggingface.co/{model}, then {_LOG_IN}."
        ) from None
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise UserError(
            f"{model} is neither a folder nor an open model on the Hugging Face hub. "
            f"Check the name. For a private model, {_LOG_IN}."
        ) from None
    except errors.EntryNotFoundError:
        raise NoSuchFileError(f"{model} on the Hugging Face hub has no {name}.") from None
    except Exception as error:  # The kinds depend on which HTTP library the hub's client uses.
        raise UnreachableError(
            f"{model} cannot be fetched from the Hugging Face hub: {first_line(error)}\n"
            "Check the name and the network, or give a folder in place of the name. For a machine "
            f"that is offline, run this elsewhere and copy over {constants.HF_HUB_CACHE}:\n"
            + _download_command(model)
        ) from error
