"""Train a model, or resume one."""

import argparse

from pg_jax.cli import config_flags
from pg_jax.training import preemption


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", required=True, help="where the run is kept: a folder, or gs://BUCKET/PATH")
    add("--coordinator", metavar="HOST:PORT", help="of process 0; not needed on TPUs or in Slurm")
    add("--num-processes", type=int, help="with --coordinator: how many processes train")
    add("--process-id", type=int, help="with --coordinator: this one's number, from 0")


def run(arguments: argparse.Namespace) -> None:
    preemption.exit_at_sigterm()
    from pg_jax.parallel import hosts
    from pg_jax.parallel.compilation_cache import keep_compiled_programs
    from pg_jax.train import train_run

    request = config_flags.request(arguments)
    cluster = hosts.Cluster(arguments.coordinator, arguments.num_processes, arguments.process_id)
    with hosts.joined(cluster):
        preemption.exit_at_sigterm()  # Joining installs JAX's own handler.
        keep_compiled_programs(on_every_host=True)
        train_run(request, arguments.workdir)
