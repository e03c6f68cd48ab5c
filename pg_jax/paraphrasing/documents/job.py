"""The loop that `generate`, `augment` and `rewrite` share."""

import dataclasses
import hashlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from pg_jax.errors import UserError
from pg_jax.paraphrasing.documents.output import Output, Progress, claimed, progress_file
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.paraphrasing.passage import Passage
from pg_jax.paraphrasing.results import Result
from pg_jax.saved.model import SavedModel, is_model, open_model

# What a work directory or an exported model holds, or would mistake for its own.
_MODEL_PARTS = (
    "run.json model.json tokenizer.model weights.safetensors state_sha256.json trainer.lock "
    "checkpoints best judge judge_base data events"
)


class Item(NamedTuple):
    number: int  # From 1, in the whole input.
    text: str
    row: Any = None
    keep: tuple[str, ...] = ()  # Terms that this text alone must keep. They follow from `row`.


# Gives an input's part of the output, and may add to the job's counts.
Render = Callable[[Item, Result, Counter[str]], str | bytes]


@dataclasses.dataclass(frozen=True)
class Job:
    model: str
    options: dict[str, Any]
    output: str | None = None
    resume: bool = False
    shard: str | None = None
    precision: str = "auto"
    split_weights: bool = False
    overwrite: bool = False

    def run(
        self,
        read: Callable[[], Iterable[Item]],
        rereadable: bool,
        render: Render,
        settings: dict[str, Any],
        header: str = "",
    ) -> Counter[str]:
        """`settings` is whatever else shapes the output, which a resumed job must share."""
        items, total, everything = self._own_items(read, rereadable)
        saved = open_model(self.model)
        _refuse_to_damage(saved, self.output)
        identity = {"model": saved.identity, "shard": self.shard}
        if saved.judge and is_model(saved.judge):  # It may have trained further.
            identity["judge"] = open_model(saved.judge).identity
        if self.shard:  # More lines would move its bounds.
            identity["lines in all shards"] = str(everything)
        # The batch size changes only the speed, and on an accelerator the rounding.
        options = {name: value for name, value in self.options.items() if name != "batch_size"}
        if self.precision != "auto":  # With "auto", a resumed job keeps the precision that it had.
            options["precision"] = self.precision
        with claimed(self.output):
            output = Output(self.output, identity | options | settings, self.resume, self.overwrite)
            return self._write(items, total, render, header, output)

    def _write(
        self, items: Iterator[Item], total: int | None, render: Render, header: str, output: Output
    ) -> Counter[str]:
        progress = output.progress
        _skip_done(items, progress, self.output)
        items, ahead = itertools.tee(output.saving_between(items))
        precision = progress.settings.get("precision", "auto")
        model = Paraphraser.load(self.model, precision, self.split_weights)
        progress.settings["precision"] = model.precision
        results = model.generate((Passage(i.text, i.keep) for i in ahead), **self.options)

        output.open()
        if not progress.inputs and not progress.output_bytes:
            output.write(header)
        shown = {"total": total, "initial": progress.inputs, "delay": 2, "smoothing": 0}
        for result in tqdm(results, unit="line", disable=None, leave=False, **shown):
            item = next(items)
            text = render(item, result, progress.counts)
            progress.inputs += 1
            progress.input_sha256 = _chain(progress.input_sha256, item)
            output.write(text)
        output.finish()
        return progress.counts

    def _own_items(
        self, read: Callable[[], Iterable[Item]], rereadable: bool
    ) -> tuple[Iterator[Item], int | None, int | None]:
        """The shard's items, how many they are, and how many all shards have."""
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", self.shard or "0/1")
        index, count = map(int, match.groups()) if match else (0, 0)
        if index >= count:
            raise UserError(f"--shard is {self.shard!r}, but must be i/n with i from 0 to n - 1.")
        if not rereadable:
            if self.shard:
                raise UserError("--shard counts the lines first, so it needs a file, not a pipe.")
            return iter(read()), None, None
        total = sum(1 for _ in read())
        start, stop = total * index // count, total * (index + 1) // count
        return itertools.islice(read(), start, stop), stop - start, total


def refuse_to_overwrite(output: str | None, inputs: Iterable[os.PathLike[str]]) -> None:
    """With no `output`, the shell may have pointed standard output at an input."""
    targets = (
        [os.path.expanduser(output), str(progress_file(output))] if output else ["/dev/stdout"]
    )
    for path, target in itertools.product(inputs, targets):
        local = os.path.isfile(target) and os.path.isfile(path)
        if os.path.samefile(target, path) if local else target == os.fspath(path):
            writer = "--output" if output else "The output"
            name = "standard input's file" if os.fspath(path) == "/dev/stdin" else path
            raise UserError(f"{writer} would overwrite {name}. Choose another file.")


def _refuse_to_damage(model: SavedModel, output: str | None) -> None:
    target = Path(os.path.realpath(os.path.expanduser(output or os.devnull)))
    for name in _MODEL_PARTS.split():
        if target.is_relative_to(os.path.realpath(model.folder / name)):
            raise UserError(
                f"--output would write to the model's own {model.folder / name}. "
                "Choose another file."
            )


def _chain(digest: str, item: Item) -> str:
    return hashlib.sha256(f"{digest}{item[:3]!a}".encode()).hexdigest()


def _skip_done(items: Iterator[Item], progress: Progress, output: str | None) -> None:
    digest = ""
    for item in itertools.islice(items, progress.inputs):
        digest = _chain(digest, item)
    if digest != progress.input_sha256:
        raise UserError(
            f"The first {progress.inputs:,} inputs are not those that {output} was made from. "
            "To start again, delete it."
        )
