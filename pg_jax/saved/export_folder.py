"""The folder that an export goes into: a new one, or one where an export was cut short."""

import contextlib
import fnmatch
from collections.abc import Callable, Iterator, Sequence

from etils import epath

from pg_jax import storage
from pg_jax.errors import UserError

_BEGUN = "export-begun"  # Only beside this mark are files of our names ours to write over.


@contextlib.contextmanager
def new_folder(
    folder: epath.Path, patterns: Sequence[str]
) -> Iterator[Callable[[str, bytes], None]]:
    """Gives a function that writes a file. The folder is made only when the first is written.

    `patterns` name the files that come before the last, which makes the export whole.
    """
    begun, ours = folder / _BEGUN, [""]
    if folder.is_dir() and begun.exists():
        names = [file.name for file in folder.iterdir()]
        ours += [name for pattern in (_BEGUN, *patterns) for name in fnmatch.filter(names, pattern)]
    if folder.exists() and (not folder.is_dir() or storage.has_other_files(folder, ours)):
        raise UserError(f"{folder} exists and is not empty. Choose a new --output.")

    def write(name: str, content: bytes) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        begun.touch()
        storage.write_whole(folder / name, content)

    yield write
    begun.unlink()
