"""Examples in text shards on disk. Memory holds only which of them are still kept."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from etils import epath
from tqdm import tqdm

from pg_jax import storage
from pg_jax.data.examples import MAX_LABELS, MAX_LANGUAGES, MINED, POSITIVE, Example, digest
from pg_jax.data.filters import Filters
from pg_jax.data.preparing import shards, workers
from pg_jax.data.store import Kind, Rows
from pg_jax.errors import UserError

SHARD_EXAMPLES, _SHARD_CHARACTERS = 50_000, 10_000_000
MAX_KINDS, MAX_EXAMPLES = 2**16, 2**31 - 1

log = logging.getLogger(__name__)


class Corpus:
    """Example i has the sentences 2i and 2i + 1. `joined` pairs those of different examples."""

    def __init__(
        self, folder: epath.Path, examples: Iterable[Example], filters: Filters, noun: str
    ):
        """`examples` is not read if an earlier try got to its end."""
        index = folder / "shards.json"
        if not index.exists():
            folder.mkdir(parents=True, exist_ok=True)
            storage.write_whole(index, json.dumps(_write(folder, examples, filters)).encode())
        saved = storage.read_json(index)
        self.kinds = [Kind(*kind) for kind in saved["kinds"]]
        self.mined_only = saved.get("mined_only", False)  # Of its same-language pairs.
        self.paths = [folder / f"text-{i}.npz" for i in range(len(saved["sizes"]))]
        self.starts = np.cumsum([0, *saved["sizes"]])
        self.keep = np.ones(self.starts[-1], bool)
        self.joined = Rows(np.zeros((0, 2), np.int64), np.zeros(0, np.uint16))
        self.left_out: Counter[str] = Counter()
        self.noun = noun

    def kept(self, *names: str) -> Iterator[list[np.ndarray]]:
        """For each shard, the numbers of its kept examples, and those columns of them."""
        for start, stop, path in zip(self.starts, self.starts[1:], self.paths, strict=False):
            rows = np.flatnonzero(self.keep[start:stop])
            yield [start + rows, *(column[rows] for column in shards.load(path, *names))]

    def drop(self, reason: str, test: Callable[..., np.ndarray], *names: str) -> None:
        """`test` takes those columns of a shard's kept examples, in order."""
        count = 0
        for rows, *columns in self.kept(*names):
            dropped = rows[test(*columns)]
            self.keep[dropped], count = False, count + len(dropped)
        if count:
            self.left_out[f"{self.noun} {reason}"] = count
            log.info(f"Left out {count:,} {self.noun} {reason}.")

    def blocks(self) -> Iterator[Rows]:
        for rows, kind_N in self.kept("kind"):
            yield Rows(2 * rows[:, None] + [0, 1], kind_N)
        yield self.joined

    def counts(self) -> Counter[Kind]:
        found = sum(np.bincount(rows.kind_N, minlength=len(self.kinds)) for rows in self.blocks())
        return +Counter(dict(zip(self.kinds, np.ravel(found).tolist(), strict=True)))

    def languages(self) -> set[str]:
        return {language for kind in self.counts() for language in kind.direction}

    def sentences(self, numbers: np.ndarray) -> list[str]:
        texts = np.empty(len(numbers), object)
        shard_of = np.searchsorted(2 * self.starts, numbers, side="right") - 1
        for shard in np.unique(shard_of):
            own = shard_of == shard
            found = np.array(shards.sentences(self.paths[shard]), object)
            texts[own] = found[numbers[own] - 2 * self.starts[shard]]
        return texts.tolist()

    def examples(self, rows: Rows) -> list[Example]:
        sides = self.sentences(rows.sentences_Nx2.ravel())
        kinds = map(self.kinds.__getitem__, rows.kind_N)
        return [
            Example(a, b, *kind) for a, b, kind in zip(sides[::2], sides[1::2], kinds, strict=True)
        ]


def _write(folder: epath.Path, examples: Iterable[Example], filters: Filters) -> dict[str, Any]:
    kinds: dict[tuple[str, str, str], int] = {}  # Plain tuples are quicker to make than a `Kind`.
    sizes, paraphrase_labels = list[int](), set[str]()

    def runs() -> Iterator[tuple[list[str], list[int], list[int]]]:
        """Each shard's sentences, the numbers of its kinds, and its images' digests."""
        sentences: list[str] = []
        kind_N, images, size = [], [], 0
        for source, target, a, b, label, image, _ in examples:
            if a == b:
                paraphrase_labels.add(label)
            kind = a, b, POSITIVE if label == MINED else label
            sentences += source, target
            kind_N.append(kinds.setdefault(kind, len(kinds)))
            images.append(digest(image) if image else 0)
            size += len(source) + len(target)
            if len(kind_N) == SHARD_EXAMPLES or size > _SHARD_CHARACTERS:
                yield sentences, kind_N, images
                sentences, kind_N, images, size = [], [], [], 0
        if sentences:
            yield sentences, kind_N, images

    def jobs() -> Iterator[tuple]:
        with tqdm(unit="example", unit_scale=True, disable=None, leave=False, delay=2) as bar:
            for sentences, kind_N, images in runs():
                path = folder / f"text-{len(sizes)}.npz"
                sizes.append(len(kind_N))
                bar.update(len(kind_N))
                _check_limits(list(kinds), sum(sizes))
                if not path.exists():
                    yield str(path), "\n".join(sentences), kind_N, images, list(kinds), filters

    workers.run_all(shards.write_text, jobs())
    return {"sizes": sizes, "kinds": list(kinds), "mined_only": paraphrase_labels == {MINED}}


def _check_limits(kinds: list[tuple[str, str, str]], examples: int) -> None:
    if len({label for _, _, label in kinds}) > MAX_LABELS:
        raise UserError(f"The data has over {MAX_LABELS} labels. Check the label's column.")
    languages = {language for a, b, _ in kinds for language in (a, b)}
    if len(languages) > MAX_LANGUAGES or len(kinds) > MAX_KINDS:
        raise UserError(f"The data has over {MAX_LANGUAGES} languages. Name fewer files.")
    if examples > MAX_EXAMPLES:
        raise UserError(f"At most {MAX_EXAMPLES:,} examples fit. Name fewer files.")
