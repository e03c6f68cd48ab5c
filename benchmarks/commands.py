"""Times each command as a user runs it, on a small input and on a larger one.

    python benchmarks/commands.py quora.tsv tatoeba.en-es.tsv [--only=check]

Each time includes the start of Python. A first run also compiles what the cache lacks.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from pg_jax.data import readers
from pg_jax.data.examples import Example
from pg_jax.data.formats.tables import write_row

SMALL = 2
# Each command, and the number of pairs in its larger input.
ON_PAIRS = {
    "generate --input=source.txt": 48,
    "augment pairs.tsv --field=source --output=new.tsv": 48,
    "rewrite source.md --output=new.md": 48,
    "evaluate --model=ready:english --data=pairs.tsv": 48,
    "check --source=source.txt --hypothesis=target.txt": 200,
    "score --source=source.txt --reference=target.txt --hypothesis=source.txt": 3000,
    "export --model=ready:english --output=new": 0,
    "inspect ready:english": 0,
}
FEW_TRANSLATIONS = 10_000
ON_TRANSLATIONS = {
    "data prepare --config=lm:small --config.data.train=pairs.tsv --config.data.store=new": 120_000,
    "data mine pairs.tsv --output=new.tsv": 120_000,
    "data mine pairs.tsv --output=new.tsv --swap-phrases": 120_000,
}
IN_SPANISH = {"generate --lang=es --input=target.txt": 48}


def timed(command: str, pairs: Sequence[Example]) -> str:
    with tempfile.TemporaryDirectory() as name:
        rows = [Example._fields[:4], *(pair[:4] for pair in pairs)]
        files = {
            "pairs.tsv": "".join(write_row(row, "\t") for row in rows),
            "source.txt": "".join(f"{pair.source}\n" for pair in pairs),
            "source.md": "\n".join(f"{pair.source}\n" for pair in pairs),
            "target.txt": "".join(f"{pair.target}\n" for pair in pairs),
        }
        for file, text in files.items():
            Path(name, file).write_text(text, "utf-8")
        start, words = time.perf_counter(), [sys.executable, "-m", "pg_jax", *command.split()]
        with Path(name, "log").open("w") as log:
            process = subprocess.Popen(words, cwd=name, stdout=subprocess.DEVNULL, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        # `check` exits with 1 if an output fails.
        allowed, said = {0, int(command.startswith("check"))}, Path(name, "log").read_text()
        if os.waitstatus_to_exitcode(status) not in allowed or "Traceback" in said:
            sys.exit(f"{command} failed: {said}")
        return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.1f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pairs", help="English paraphrases")
    parser.add_argument("translations", help="from English to Spanish")
    parser.add_argument("--only", action="append", help="a word of the commands to run")
    flags = parser.parse_args()
    jobs = [
        (flags.pairs, SMALL, ON_PAIRS),
        (flags.translations, SMALL, IN_SPANISH),
        (flags.translations, FEW_TRANSLATIONS, ON_TRANSLATIONS),
    ]
    for file, small, commands in jobs:
        pairs = list(itertools.islice(readers.read(file), max(commands.values())))
        for command, large in commands.items():
            if not flags.only or set(flags.only) & set(command.split()):
                for count in (small, large) if large else (0,):
                    own = pairs[:count]
                    print(f"{command} | {len(own):,} pairs | {timed(command, own)}", flush=True)


if __name__ == "__main__":
    main()
