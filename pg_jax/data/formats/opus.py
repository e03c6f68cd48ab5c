"""A TFDS builder for any OPUS corpus in any language pair: `opus_moses/MultiUN.v1.en-es`."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.hashing import Hasher

from pg_jax.data.formats import Reading, Skipped, aligned
from pg_jax.errors import UserError
from pg_jax.text import languages

URL = "https://object.pouta.csc.fi/OPUS-{corpus}/{release}/moses/{pair}.txt.zip"
_NAME = re.compile(r"(?P<corpus>[\w-]+)\.(?P<release>v[\w.-]+)\.(?P<pair>\w+-\w+)")


class OpusConfig(tfds.core.BuilderConfig):
    """With a `count`, only the pairs that are `train[:count]` of the whole corpus are built."""

    def __init__(self, name: str, count: int = 0):
        found = _NAME.fullmatch(name)
        self.sides = sorted(set(found["pair"].split("-"))) if found else []  # As OPUS orders them.
        if not found or len(self.sides) < 2 or not all(map(languages.common, self.sides)):
            raise UserError(f"Name an OPUS corpus as in opus_moses/MultiUN.v1.en-es, not {name!r}.")
        self.corpus, self.release, self.count = found["corpus"], found["release"], count
        part = f".first{count}" if count else ""
        super().__init__(name=f"{self.corpus}.{self.release}.{'-'.join(self.sides)}{part}")


class OpusMoses(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description="Aligned sentences from OPUS. Each corpus has its own terms.",
            features=tfds.features.Translation(self.builder_config.sides),
            homepage="https://opus.nlpl.eu",
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        config = self.builder_config
        pair = "-".join(config.sides)
        url = URL.format(corpus=config.corpus, release=config.release, pair=pair)
        folder = dl_manager.download_and_extract(url)
        paths = [folder / f"{config.corpus}.{pair}.{side}" for side in config.sides]
        return {"train": self._generate_examples(paths)}

    def _generate_examples(self, paths: list[Any]) -> Iterator[tuple[int, dict[str, bytes]]]:
        read = functools.partial(aligned.read, paths, Reading(encoding="utf-8"))
        found = read(skipped := Skipped())
        if count := self.builder_config.count:
            wanted = _first_when_shuffled((number for number, _ in read(Skipped())), count)
            found = itertools.compress(found, wanted)
        for number, example in found:
            sides = example.source, example.target
            texts = (text.strip().encode(errors="surrogateescape") for text in sides)
            yield number, dict(zip(self.builder_config.sides, texts, strict=True))
        skipped.report(self.builder_config.name)


def _first_when_shuffled(keys: Iterable[int], count: int) -> np.ndarray:
    """Marks the keys of `train[:count]`. TFDS orders a split by its keys' 128-bit hashes."""
    hasher = Hasher(salt="train")
    ranks = np.fromiter((hasher.hash_key(key) >> 64 for key in keys), np.uint64)
    if len(ranks) <= count:
        return np.ones(len(ranks), bool)
    return ranks <= np.partition(ranks, count - 1)[count - 1]
