"""Splits examples into train, validation and test, so that none leaks into another."""

import array
import contextlib
import logging
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import scipy.sparse
from etils import epath

from pg_jax.data.examples import NEGATIVE, RIGHT, SAME_MEANING, WRONG, Example, digest
from pg_jax.data.formats.tables import write_row
from pg_jax.data.ordering import scramble
from pg_jax.data.readers import without_warnings
from pg_jax.errors import UserError
from pg_jax.text.folding import fold

PARTS = ("train", "validation", "test", "withheld")
_SMALL_UNIT = 20
# These labels join a pair's sentences into a group. A wrong rewrite stays with its source.
_JOINING = {*SAME_MEANING, *RIGHT, *WRONG} - {NEGATIVE}
# Each column that is written, and the field of `Example` that fills it.
_TEXT_COLUMNS = {"text": "target", "language": "target_lang"}
_PAIR_COLUMNS = {name: name for name in ("source", "target", "source_lang", "target_lang", "label")}
_CAPTION_COLUMNS = _PAIR_COLUMNS | {"image_id": "image_id"}

log = logging.getLogger(__name__)


def split(
    read: Callable[[], Iterable[Example]],
    folder: epath.Path,
    sizes: dict[str, float],
    by: str | None,
    seed: int,
) -> Counter[str]:
    """Writes the parts. `sizes` has the counts of test and validation, or shares if below 1."""
    paths = [folder / f"{part}.tsv" for part in PARTS]
    sentences, images, traits = array.array("Q"), array.array("Q"), array.array("b")
    other_columns: dict[str, str] = {}  # Each with an empty cell.
    for source, target, source_lang, target_lang, label, image, others in read():
        other_columns.update((name, "") for name, _ in others)
        sentences.extend((digest(fold(source or target)), digest(fold(target))))
        images.append(digest(image))
        traits.extend((label.lower() in _JOINING, source_lang != target_lang, not source))
    if not sentences:
        raise UserError("The filters leave no example to split.")
    sentence_Nx2 = np.frombuffer(sentences, np.uint64).reshape(-1, 2)
    image_N = np.frombuffer(images, np.uint64)
    joins_N, translated_N, text_N = np.frombuffer(traits, bool).reshape(-1, 3).T
    has_images = image_N.all()
    by = by or ("image" if has_images else "sentence" if translated_N.any() else "group")
    if by == "image" and not has_images:
        raise UserError("--by=image needs captions: some examples have no image_id.")
    if text_N.any() and not text_N.all():
        raise UserError("Some files hold pairs and some plain text. Split each kind by itself.")
    log.info(f"Splitting by {by}.")
    part_N = _assign(sentence_Nx2, image_N, joins_N, sizes, by, seed)
    columns = _CAPTION_COLUMNS if image_N.any() else _PAIR_COLUMNS
    with without_warnings():
        _write(read(), part_N, paths, _TEXT_COLUMNS if text_N.any() else columns, other_columns)
    return Counter({part: int((part_N == i).sum()) for i, part in enumerate(PARTS)})


def _assign(
    sentence_Nx2: np.ndarray,
    image_N: np.ndarray,
    joins_N: np.ndarray,
    sizes: dict[str, float],
    by: str,
    seed: int,
) -> np.ndarray:
    """Returns each example's part. One that shares a unit with another part is withheld."""
    keys, unit_Nx2 = np.unique(sentence_Nx2, return_inverse=True)
    keys = scramble(scramble(keys) + np.uint64(seed))
    if by == "group":
        edges = np.ones(joins_N.sum(), bool), unit_Nx2[joins_N].T
        graph = scipy.sparse.coo_array(edges, shape=(len(keys), len(keys)))
        _, group_of = scipy.sparse.csgraph.connected_components(graph, directed=False)
        keys, unit_Nx2 = keys[np.unique_all(group_of).indices], group_of[unit_Nx2]
    rank_N, units = keys[unit_Nx2].min(axis=1), unit_Nx2
    if by == "image":
        rank_N = scramble(scramble(image_N) + np.uint64(seed))
        units = np.column_stack([units, len(keys) + np.unique_inverse(rank_N).inverse_indices])
    part_N = np.full(len(rank_N), PARTS.index("withheld"), np.int8)
    free_N = np.ones(len(rank_N), bool)
    _, unit_N, unit_sizes = np.unique(rank_N, return_inverse=True, return_counts=True)
    together_N = unit_sizes[unit_N]
    for part, size in sizes.items():
        count = math.ceil(round(size * len(rank_N), 6) if size < 1 else size)
        open_N = free_N & (together_N <= max(count, _SMALL_UNIT))  # A huge one stays in train.
        if count := min(count, open_N.sum()):
            chosen_N = open_N & (rank_N <= np.partition(rank_N[open_N], count - 1)[count - 1])
            part_N[chosen_N] = PARTS.index(part)
            free_N &= ~np.isin(units, units[chosen_N]).any(axis=1)
    if not free_N.any():
        raise UserError(
            "Nothing is left to train on. Lower --test and --validation, or change --by."
        )
    part_N[free_N] = PARTS.index("train")
    return part_N


def _write(
    examples: Iterable[Example],
    part_N: np.ndarray,
    paths: list[epath.Path],
    columns: dict[str, str],
    other_columns: dict[str, str],
) -> None:
    cells_of = operator.attrgetter(*columns.values())
    with contextlib.ExitStack() as stack:
        streams = {i: stack.enter_context(paths[i].open("wb")) for i in np.unique(part_N).tolist()}
        for stream in streams.values():
            stream.write(write_row([*columns, *other_columns], "\t").encode())
        for example, part in zip(examples, part_N, strict=True):
            others = (other_columns | dict(example.others)).values()
            streams[part].write(write_row([*cells_of(example), *others], "\t").encode())
