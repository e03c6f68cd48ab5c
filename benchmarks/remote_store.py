"""Measures what a large corpus costs a run before its first step.

    python -m benchmarks.remote_store 'parallel/*.tsv.gz'

It prepares the files, and copies a store from the tests' loopback bucket, which shows what the
client can do and says nothing of a network. To be large, that store's arrays are padded with zeros.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from pg_jax import config, storage
from pg_jax.data.preparing.prepared import Prepared
from pg_jax.data.store import TokenStore
from pg_jax.training import run_data
from tests.faults import bucket

SETTINGS = {"data.monolingual": "", "data.languages": "", "data.holdout": "0"}
SETTINGS |= {"tokenizer.sample": "10000", "tokenizer.vocab_size": "8000"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--padding", type=int, default=200, help="MB for each of three arrays")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, bucket.serve() as (objects, env):
        os.environ.update(env)
        settings = SETTINGS | {"data.train": flags.files, "data.store": folder}
        data = Prepared(run_data.prepare_store(config.load("lm:paper", settings)))
        groups, files = data.stores()["train"].groups, list(Path(data.folder, "train").iterdir())
        examples = sum(group.size for group in groups)
        tokens = sum(group.size * group.length for group in groups) / examples
        size = sum(file.stat().st_size for file in files if file.suffix == ".npy") / (examples // 2)
        print(f"{examples // 2:,} pairs of {tokens:.0f} tokens, at {size:.0f} bytes a pair.")
        for file in files:
            padding = bytes(flags.padding * 10**6 if file.suffix == ".npy" else 0)
            objects[f"train/{file.name}"] = file.read_bytes() + padding, "1"
        for _ in range(3):
            store = TokenStore(storage.path("gs://bucket/train"))
            megabytes, start, cpu = store.bytes_to_copy() / 1e6, time.time(), time.process_time()
            store.open_arrays()
            seconds, cpu = time.time() - start, time.process_time() - cpu
            print(f"{megabytes:,.0f} MB in {seconds:.1f} s; {cpu:.1f} s of CPU, with the server's.")


if __name__ == "__main__":
    main()
