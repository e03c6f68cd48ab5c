"""Times `generate` from Python, as a service would call it: the start, the stalls, and in bulk.

    python benchmarks/latency.py SENTENCES.txt [--model=DIR] [--count=64]

It starts with an empty cache, unless --cache names a folder. Run it on an idle machine.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHORT = "Do not leave the oven on overnight."
LONGER = (
    "The committee said on Tuesday that it would delay the vote until the auditors had finished "
    "their report on the bridge."
)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name: str, sentences: list[str]) -> None:
    import pg_jax

    model = pg_jax.Paraphraser.load(name)
    model.paraphrase([SHORT])
    print(f"First answer: {time.process_time():.1f} CPU seconds")
    print(f"Warm answer: {seconds(lambda: model.paraphrase([SHORT])):.2f} s")

    def stall(text: str, n: int) -> float:
        """How much longer a call takes than the same call does again."""
        first, again = (seconds(lambda: model.paraphrase([text], n=n)) for _ in range(2))
        return first - again

    print(f"Stall for a new length: {stall(LONGER, 3):.2f} s")
    print(f"Stall for a new n: {stall(SHORT, 5):.2f} s")
    if sentences:
        model.paraphrase(sentences)  # A long job compiles only at its start. No result is kept.
        rate = len(sentences) / seconds(lambda: model.paraphrase(sentences))
        print(f"In bulk: {rate:.2f} checked sentences a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("sentences", type=Path, help="one a line")
    add("--model", default="ready:english")
    add("--count", type=int, default=64, help="of the sentences, for the bulk rate (default: 64)")
    add("--cache", help="a folder of compiled programs")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = flags.cache or empty
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        measure(flags.model, flags.sentences.read_text("utf-8").splitlines()[: flags.count])


if __name__ == "__main__":
    main()
