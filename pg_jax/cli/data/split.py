"""Split files into train, validation and test, without leaks."""

import argparse
import functools

from pg_jax import storage
from pg_jax.cli import job_flags, reading_flags
from pg_jax.errors import UserError
from pg_jax.saved import outputs


def add_flags(parser: argparse.ArgumentParser) -> None:
    reading_flags.add_for_examples(parser)
    add = parser.add_argument
    add("--output", required=True, help="a folder")
    job_flags.add_overwrite(parser)
    for part in ("validation", "test"):
        add(f"--{part}", type=float, default=0.05, help="a count, or a share (default: 0.05)")
    add("--by", choices=["group", "image", "sentence"], help="default: what suits the data")
    add("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.data import splitting

    sizes = {"test": arguments.test, "validation": arguments.validation}
    if not all(0 <= value < 2**63 for value in (*sizes.values(), arguments.seed)):
        raise UserError("--test, --validation and --seed must be numbers of at least 0.")
    read = functools.partial(reading_flags.examples, arguments, strict=True, other_columns=True)
    folder, names = storage.path(arguments.output), [f"{part}.tsv" for part in splitting.PARTS]
    with outputs.drafted(folder, names, arguments.overwrite, inputs=arguments.files) as draft:
        counts = splitting.split(read, draft, sizes, arguments.by, arguments.seed)
    for part, count in (+counts).items():
        print(f"{count:>13,} {folder / part}.tsv")
