"""Examples from TensorFlow Datasets, named `tfds:NAME` or `tfds:NAME@SPLIT`."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from pg_jax.data.examples import Example
from pg_jax.data.formats import Found, Reading, Skip, columns, records
from pg_jax.data.quiet_tensorflow import import_tensorflow
from pg_jax.errors import UnreachableError, UserError, first_line
from pg_jax.text import languages

PREFIX = "tfds:"
_FIRST_OF_A_SPLIT = re.compile(r"(?P<name>\w+)\[:(?P<count>\d+)\]")
_TITLE = re.compile(r"_START_(ARTICLE|SECTION)_.*?(?=_START_PARAGRAPH_|\Z)", re.DOTALL)


def reader(source: str, reading: Reading) -> Callable[[Skip], Found]:
    if not (builder := _builder(source)).is_prepared():
        raise UserError(f"{source} is not downloaded. Run: pg-jax data download '{source}'")
    return functools.partial(_read, source, builder, reading)


def _read(source: str, builder: Any, reading: Reading, skip: Skip) -> Found:
    _, _, split = source.partition("@")
    features, split = builder.info.features, split or "train"
    if builder.name == "coco_captions":
        rows = _records(builder, split, {"image/id": True, "captions": {"text": True}})
        texts = ((n, r["image/id"], text) for n, r in rows for text in r["captions"]["text"])
        found = ((number, str(image), _text(text)) for number, image, text in texts)
        return columns.captions(found, "en", skip)
    if builder.name in ("wiki40b", "wikipedia"):
        language = languages.required(builder.builder_config.language, source)
        return (
            (number, Example("", paragraph, language, language))
            for number, record in _records(builder, split, {"text": True})
            for paragraph in _paragraphs(_text(record["text"]))
        )
    scalars = {key: True for key, feature in features.items() if feature.shape == ()}
    flat = (
        (number, {key: _value(key, value) for key, value in record.items()})
        for number, record in _records(builder, split, scalars)
    )
    return records.examples(source, flat, reading, [reading.default_language], skip)


def download(source: str) -> str:
    """Downloads and builds a dataset, and returns its folder."""
    builder, tfds = _builder(source), _tfds()
    if isinstance(builder, tfds.core.BeamBasedBuilder) and not builder.is_prepared():
        raise UserError(
            f"Building {source} needs Apache Beam. Copy the one that TFDS has built instead:\n"
            f"gcloud storage rsync -r gs://tfds-data/datasets/{builder.info.full_name} "
            f"{builder.data_dir}"
        )
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except (OSError, tfds.download.DownloadError) as error:
        raise UnreachableError(f"{source} cannot be downloaded: {first_line(error)}") from error
    except AssertionError as error:  # It holds the steps for a download by hand.
        raise UserError(f"{source}: {error}") from error
    return builder.data_dir


def _tfds() -> Any:
    import_tensorflow()
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Or a builder asks a bucket about itself.
    return tfds


def _builder(source: str) -> Any:
    tfds = _tfds()
    from pg_jax.data.formats import opus

    name, _, split = source.removeprefix(PREFIX).partition("@")
    (dataset, _, variant), folder = name.partition("/"), os.environ.get("TFDS_DATA_DIR")
    if dataset == opus.OpusMoses.name:
        whole = opus.OpusMoses(config=opus.OpusConfig(variant), data_dir=folder)
        if whole.is_prepared() or not (sliced := _FIRST_OF_A_SPLIT.fullmatch(split)):
            return whole
        part = opus.OpusConfig(variant, int(sliced["count"]))
        return opus.OpusMoses(config=part, data_dir=folder)
    if re.match(r"[^:]*:(?!\d)", dataset):  # A colon before a digit only gives a version.
        raise UserError(f"{source}: only the datasets that ship with TFDS can be read.")
    try:
        return tfds.builder(name, data_dir=folder)
    except (ValueError, AssertionError) as error:
        raise UserError(f"{source}: {first_line(error)}") from error


def _records(builder: Any, split: str, wanted: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    """Yields numbered records. Only the wanted features are decoded, so no image is."""
    everything = wanted.keys() == builder.info.features.keys()  # Translations allow no less.
    decoders = None if everything else _tfds().decode.PartialDecoding(wanted)
    sliced = _FIRST_OF_A_SPLIT.fullmatch(split)
    if sliced and sliced["name"] in builder.info.splits:  # TFDS refuses a slice past the end.
        size = builder.info.splits[sliced["name"]].num_examples
        split = f"{sliced['name']}[:{min(int(sliced['count']), size)}]"
    try:
        dataset = builder.as_dataset(split=split, decoders=decoders)
    except (ValueError, KeyError) as error:
        raise UserError(f"{builder.info.full_name}: {error}") from error
    if any(spec.shape.rank for spec in import_tensorflow().nest.flatten(dataset.element_spec)):
        return enumerate(dataset.as_numpy_iterator(), 1)
    batches = dataset.batch(1024).as_numpy_iterator()  # One at a time is many times slower.
    rows = (zip(*batch.values(), strict=True) for batch in batches)
    keys = list(dataset.element_spec)
    return enumerate((dict(zip(keys, row, strict=True)) for batch in rows for row in batch), 1)


def _text(encoded: bytes) -> str:
    return encoded.decode(errors="surrogateescape")


def _value(key: str, value: Any) -> Any:
    if isinstance(value, bytes):
        return _text(value)
    return None if key == "label" and value == -1 else value  # A test split's hidden label.


def _paragraphs(article: str) -> list[str]:
    """Wiki-40B marks its titles and paragraphs. Wikipedia has a line for each."""
    lines = re.split("\n|_NEWLINE_|_START_PARAGRAPH_", _TITLE.sub("", article))
    return [line for line in lines if line.strip()]
