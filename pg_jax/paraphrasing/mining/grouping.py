"""Groups more records than memory holds, by spreading them over files by their keys."""

import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

_FILES = 1024  # Memory holds one at a time.
_CHARACTERS_BETWEEN_WRITES = 20_000_000


def grouped(records: Iterable[tuple[str, str]]) -> Iterator[tuple[str, list[str]]]:
    """Each key with its distinct values, in an order that does not depend on the records'.

    No key may hold a tab, and nothing a line break.
    """
    with tempfile.TemporaryDirectory(prefix="pg-jax-") as folder:
        _spread(records, Path(folder))
        for file in sorted(Path(folder).iterdir()):
            groups = defaultdict(set)
            with file.open(encoding="utf-8", newline="\n") as lines:
                for line in lines:
                    key, _, value = line[:-1].partition("\t")
                    groups[key].add(value)
            file.unlink()
            yield from ((key, sorted(groups[key])) for key in sorted(groups))


def _spread(records: Iterable[tuple[str, str]], folder: Path) -> None:
    waiting, characters = defaultdict[int, list[str]](list), 0

    def write() -> None:  # A process may not hold this many files open.
        while waiting:
            number, lines = waiting.popitem()
            with (folder / str(number)).open("ab") as file:
                file.write("".join(lines).encode())

    for key, value in records:
        waiting[zlib.crc32(key.encode()) % _FILES].append(line := f"{key}\t{value}\n")
        if (characters := characters + len(line)) > _CHARACTERS_BETWEEN_WRITES:
            write()
            characters = 0
    write()
