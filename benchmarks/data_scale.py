"""Times preparation at several sizes, and then the input pipeline alone.

    python benchmarks/data_scale.py 'parallel/*.tsv.gz' --pairs 500000 5000000

To get so many distinct pairs, each is two of the given ones end to end. They are written as Moses
files, and prepared with the `lm:paper` config, but with a vocabulary from 200,000 sentences.
"""

import argparse
import contextlib
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
from etils import epath

from pg_jax import config, methods
from pg_jax.data import pipeline, readers
from pg_jax.data.preparing.prepared import Prepared
from pg_jax.parallel.host_slice import WHOLE_BATCH
from pg_jax.text.tokenizers import SentencePiece

SETTINGS = {"data.monolingual": "", "train.monolingual_steps": "0", "tokenizer.sample": "200000"}
SETTINGS |= {"data.languages": ""}


def write_corpus(spec: str, count: int, folder: Path) -> None:
    found, rng = defaultdict(list), random.Random(0)
    for source, target, a, b, *_ in readers.read(spec):
        if {a, b} <= {"en", "es", "ru", "zh"}:
            found[a, b].append((source, target))
    total = sum(map(len, found.values()))
    for (a, b), pairs in found.items():
        with (
            open(folder / f"c.{a}-{b}.{a}", "w") as first,
            open(folder / f"c.{a}-{b}.{b}", "w") as second,
        ):
            for _ in range(round(count * len(pairs) / total)):
                for stream, *halves in zip((first, second), *rng.choices(pairs, k=2), strict=True):
                    stream.write(" ".join(halves) + "\n")


def size(folder: Path) -> int:
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in folder.rglob("*.*"))
    return 0


def prepare(count: int, folder: Path) -> Prepared:
    settings = SETTINGS | {"data.train": f"{folder}/c.*", "data.store": f"{folder}/store"}
    command = [sys.executable, "-m", "pg_jax", "data", "prepare", "--config=lm:paper"]
    command += [f"--config.{key}={value}" for key, value in settings.items()]
    start, memory, disk, learning = time.perf_counter(), 0, 0, 0.0
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    said: list[tuple[float, str]] = []
    threading.Thread(
        target=lambda: said.extend((time.perf_counter(), s) for s in process.stderr)
    ).start()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children()]
            memory = max(memory, sum(member.memory_info().rss for member in family))
        disk = max(disk, size(folder / "store"))
        if not learning and any(folder.glob("store/*/tokenizer.model")):
            learning = time.perf_counter() - next(t for t, line in said if "Learning" in line)
        time.sleep(0.25)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit("".join(line for _, line in said))
    rates = f"{count / seconds:,.0f} | {count / (seconds - learning):,.0f}"
    sizes = " | ".join(f"{n / 1e6:,.0f} MB" for n in (memory, disk, size(folder / "store")))
    print(f"| {count:,} | {seconds:.0f} s | {learning:.0f} s | {rates} | {sizes} |", flush=True)
    return Prepared(epath.Path(process.stdout.read().strip()))


def time_pipeline(data: Prepared, steps: int = 300) -> None:
    tokenizer = SentencePiece(data.tokenizer_file.read_bytes())
    (stage,) = methods.build(config.load("lm:paper", SETTINGS), tokenizer).stages
    feed = stage.feed(data.stores(), WHOLE_BATCH)
    next(pipeline.prefetch(feed.training, 500, 501))  # Imports TensorFlow.
    for first in (0, 1_000_000):
        start, batches = time.perf_counter(), pipeline.prefetch(feed.training, first, first + steps)
        head = next(batches)
        wait = time.perf_counter() - start
        tokens = pairs = 0
        for batch in itertools.chain([head], batches):
            tokens += int(batch.source_length_B.sum() + batch.target_length_B.sum())
            pairs += int(np.count_nonzero(batch.target_length_B))  # A row holds several.
        rate = tokens / (time.perf_counter() - start)
        print(
            f"From step {first:,}: the first batch after {wait:.2f} s, then {rate:,.0f} real "
            f"tokens/s, without markers; {tokens / pairs:.0f} tokens a pair."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--pairs", type=int, nargs="+", default=[500_000, 5_000_000])
    flags = parser.parse_args()
    print("| Pairs | Time | Vocabulary | Pairs/s | Without it | Memory | Most disk | Store |")
    for count in flags.pairs:
        with tempfile.TemporaryDirectory() as folder:
            write_corpus(flags.files, count, Path(folder))
            data = prepare(count, Path(folder))
            if count == flags.pairs[-1]:
                time_pipeline(data)


if __name__ == "__main__":
    main()
