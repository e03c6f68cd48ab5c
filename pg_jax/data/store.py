"""The token store: examples tokenised once, and read back through memory maps.

tokens.npy   every sentence's ids, end to end
offsets.npy  where each sentence starts in tokens.npy, and where the last one ends
pairs.npy    each example's source and target sentence, sorted into groups
store.json   the format version, the languages and the groups
"""

import functools
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from pg_jax import storage

FORMAT_VERSION = 1
_AT_ONCE = 2**20
_ARRAYS = ("tokens.npy", "offsets.npy", "pairs.npy")


class Kind(NamedTuple):
    source_lang: str
    target_lang: str
    label: str

    @property
    def direction(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang


class Rows(NamedTuple):
    """Examples, as the numbers of their sentences and of their kinds."""

    sentences_Nx2: np.ndarray
    kind_N: np.ndarray


class Sentences(NamedTuple):
    """One side of a batch of examples."""

    tokens_BxT: Any
    length_B: Any


class Pairs(NamedTuple):
    """A batch of examples, as NumPy or JAX arrays. Sentences have no markers and are 0-padded.

    A packed row holds up to P pairs. Its sources then lie end to end, and so do its targets, and
    the lengths and languages have the shape BxP.
    """

    source_BxS: Any
    source_length_B: Any
    source_lang_B: Any
    target_BxT: Any
    target_length_B: Any  # 0 in a row that only fills up a batch.
    target_lang_B: Any

    @property
    def source(self) -> Sentences:
        return Sentences(self.source_BxS, self.source_length_B)

    @property
    def target(self) -> Sentences:
        return Sentences(self.target_BxT, self.target_length_B)


class Group(NamedTuple):
    """A run of examples with one direction, label and length (source plus target)."""

    source_lang: str
    target_lang: str
    label: str
    length: int
    start: int
    size: int

    @property
    def direction(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang


class TokenStore:
    """Its groups are read at once, and its arrays only when an example is needed."""

    def __init__(self, folder: epath.Path):
        index = storage.read_record(folder / "store.json", FORMAT_VERSION, ("languages", "groups"))
        self.languages: list[str] = index["languages"]
        self.groups = [Group(*group) for group in index["groups"]]
        self._folder = folder
        self._array = functools.cache(lambda name: _load(folder / name))
        self._group_starts = np.array([group.start for group in self.groups])
        self._group_languages = np.array(
            [list(map(self.languages.index, group.direction)) for group in self.groups], np.int32
        )

    def __len__(self) -> int:
        return sum(group.size for group in self.groups)

    def groups_of(self, label: str) -> list[Group]:
        return [group for group in self.groups if group.label == label]

    def bytes_to_copy(self) -> int:
        """How much of the temporary folder the arrays need. Local ones need none."""
        files = (self._folder / name for name in _ARRAYS)
        return sum(file.stat().length for file in files if storage.is_remote(file))

    def open_arrays(self) -> None:
        """Does now what the first read would do."""
        for name in _ARRAYS:
            self._array(name)

    def read(self, examples_B: np.ndarray, width: int) -> Pairs:
        group_B = np.searchsorted(self._group_starts, examples_B, side="right") - 1
        source_B, target_B = self._array("pairs.npy")[examples_B].T
        source_lang_B, target_lang_B = self._group_languages[group_B].T
        source, target = self._sentences(source_B, width), self._sentences(target_B, width)
        return Pairs(*source, source_lang_B, *target, target_lang_B)

    def longer_sides(self, examples_B: np.ndarray) -> np.ndarray:
        sentence_Bx2, offsets = self._array("pairs.npy")[examples_B], self._array("offsets.npy")
        return np.max(offsets[sentence_Bx2 + 1] - offsets[sentence_Bx2], axis=1)

    def sentences_that_sum_to(self, sums: np.ndarray, weight_V: np.ndarray) -> Iterator[np.ndarray]:
        """Yields each sentence whose tokens' weights add up to one of `sums`."""
        tokens, all_offsets = self._array("tokens.npy"), self._array("offsets.npy")
        for first in range(0, len(all_offsets) - 1, _AT_ONCE // 16):
            offsets = all_offsets[first : first + _AT_ONCE // 16 + 1]
            running = np.cumsum(np.append(0, weight_V[tokens[offsets[0] : offsets[-1]]]))
            matches = np.isin(np.diff(running[offsets - offsets[0]]), sums) & (np.diff(offsets) > 0)
            yield from (tokens[offsets[i] : offsets[i + 1]] for i in np.flatnonzero(matches))

    def _sentences(self, sentence_B: np.ndarray, width: int) -> Sentences:
        tokens, offsets = self._array("tokens.npy"), self._array("offsets.npy")
        start_B = offsets[sentence_B]
        length_B = offsets[sentence_B + 1] - start_B
        real_BxL = np.arange(width) < length_B[:, None]
        tokens_BxL = np.zeros(real_BxL.shape, np.int32)
        tokens_BxL[real_BxL] = tokens[(start_B[:, None] + np.arange(width))[real_BxL]]
        return Sentences(tokens_BxL, length_B.astype(np.int32))


def write_sentences(
    folder: epath.Path, pieces: Iterable[np.ndarray], lengths: np.ndarray, vocab_size: int
) -> None:
    """`pieces`, end to end, are the tokens of sentences of these lengths."""

    def offsets() -> Iterator[np.ndarray]:
        yield (ends := np.zeros(1, np.int64))
        for start in range(0, len(lengths), _AT_ONCE):
            yield (ends := ends[-1] + np.cumsum(lengths[start : start + _AT_ONCE], dtype=np.int64))

    folder.mkdir(parents=True, exist_ok=True)
    _save(folder / "tokens.npy", pieces, (int(lengths.sum()),), np.min_scalar_type(vocab_size))
    _save(folder / "offsets.npy", offsets(), (len(lengths) + 1,), np.dtype(np.int64))


def write_pairs(
    folder: epath.Path,
    blocks: Callable[[], Iterable[Rows]],
    kinds: Sequence[Kind],
    lengths: np.ndarray,
    languages: Sequence[str],
) -> list[Group]:
    """Sorts the examples into groups: one pass over the blocks counts, and one places them."""
    ordered = {kind: rank for rank, kind in enumerate(sorted(set(kinds)))}
    rank_K = np.array([ordered[kind] for kind in kinds], np.int64)

    def keys(rows: Rows) -> np.ndarray:
        return rank_K[rows.kind_N] << 32 | lengths[rows.sentences_Nx2].sum(axis=1, dtype=np.int64)

    counts: Counter[int] = Counter()
    for rows in blocks():
        counts.update(dict(np.transpose(np.unique(keys(rows), return_counts=True)).tolist()))
    key_G, size_G = np.array(sorted(counts.items()), np.int64).reshape(-1, 2).T
    start_G = np.cumsum(size_G) - size_G
    pairs, next_G = np.empty((counts.total(), 2), np.uint32), start_G.copy()
    for rows in blocks():
        order = np.argsort(group_N := np.searchsorted(key_G, keys(rows)), kind="stable")
        group_N = group_N[order]
        turn_N = np.arange(len(order)) - np.searchsorted(group_N, group_N)
        pairs[next_G[group_N] + turn_N] = rows.sentences_Nx2[order]
        next_G += np.bincount(group_N, minlength=len(key_G))
    pieces = np.split(pairs, range(0, len(pairs), _AT_ONCE))
    _save(folder / "pairs.npy", pieces, pairs.shape, pairs.dtype)

    by_rank, columns = list(ordered), np.stack([*np.divmod(key_G, 2**32), start_G, size_G], axis=1)
    groups = [Group(*by_rank[rank], *rest) for rank, *rest in columns.tolist()]
    index = {"format_version": FORMAT_VERSION, "languages": list(languages), "groups": groups}
    storage.write_whole(folder / "store.json", json.dumps(index).encode())
    return groups


def _save(
    path: epath.Path, pieces: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype
) -> None:
    file: Any
    with path.open("wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces:
            file.write(piece.astype(dtype, copy=False).tobytes())
        if not storage.is_remote(path):
            file.flush()
            os.fsync(file.fileno())


def _load(path: epath.Path) -> np.ndarray:
    # Only a local file can be mapped. The map outlives a temporary copy's name.
    with storage.local_copy(path) as local:
        return np.load(local, mmap_mode="r", allow_pickle=False)
