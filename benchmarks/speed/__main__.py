"""Times pg-jax against its peers. Run it on an idle machine. docs/performance.md has the method."""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from pg_jax.evaluation.tables import table
from pg_jax.nn.precision import cpu_features
from speed import gan, generation, lm
from speed.race import Row

Works = dict[str, Callable[[], Iterable[Row]]]


def works(flags: argparse.Namespace) -> Works:
    def variant(name: str) -> str:
        return "tiny" if flags.tiny else name

    given = {"pairs": flags.pairs, "rounds": flags.rounds}
    small_gan = partial(gan.measure, f"mcwgan:{variant('small')}", **given, rows=64)
    count, sample = 2 if flags.tiny else flags.sentences, "sample:paraphrases"
    precision = "float32" if flags.float32 else "auto"
    return {
        "raw": partial(generation.measure, **given, count=count),
        "lm": partial(
            lm.measure, f"lm:{variant('small')}", flags.translations, flags.rounds, 8, precision
        ),
        "tuning": partial(lm.measure, "lm:quickstart", sample, flags.rounds, 2, precision),
        "lora": partial(
            lm.measure, "lm:quickstart", sample, flags.rounds, 2, precision, lora_rank=16
        ),
        "gan-likelihood": partial(small_gan, stage="likelihood"),
        "gan-adversarial": small_gan,
    }


def as_table(rows: Iterable[Row]) -> str:
    def rate(value: float) -> str:
        return f"{value:,.0f}" if 100 <= value < 1e7 else f"{value:.3g}"

    def cells(row: Row) -> list[str]:
        ratio = "{:.2f} ({:.2f} to {:.2f})".format(row["ratio"], *row["spread"])
        ratio += f"; {row['by_tokens']:.2f} by tokens" if "by_tokens" in row else ""
        rates = rate(row["ours"]), rate(row["theirs"])
        return [row["work"], row["peer"], row["unit"], *rates, ratio]

    header = ["Work", "Peer", "Unit", "Ours", "Peer's", "Ratio"]
    return table([header, *map(cells, rows)], markdown=False, names=3)


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh", description=__doc__)
    add, sample = parser.add_argument, "sample:paraphrases"
    add("file", nargs="?", type=Path, help="for the rows, as JSON")
    add("--pairs", default=sample, help="English pairs, for the GAN and for generation")
    add("--translations", default=sample, help="pairs for the language model")
    add("--only", action="append", help="one work by name; may be repeated")
    add("--rounds", type=int, default=3)
    add("--sentences", type=int, default=128, help="in bulk generation")
    add("--float32", action="store_true", help="train language models without bfloat16")
    add("--tiny", action="store_true", help="toy sizes, to try the benchmark itself")
    flags = parser.parse_args()
    known, rows = works(flags), list[Row]()
    if set(flags.only or ()) - set(known) or min(flags.rounds, flags.sentences) < 1:
        parser.error(f"--only takes {', '.join(known)}; counts must be 1 or more.")
    for name in flags.only or known:
        rows += known[name]()
        if flags.file:
            flags.file.write_text(json.dumps(rows, indent=2))
    features = cpu_features() & {"avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16"}
    print(f"{os.cpu_count()} cores, with {', '.join(sorted(features))}\n{as_table(rows)}")


if __name__ == "__main__":
    main()
