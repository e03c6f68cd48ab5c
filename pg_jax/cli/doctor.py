"""Check the devices, their links, one train step and the work directory."""

import argparse
import contextlib

from pg_jax.training import preemption


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", help="where to try a checkpoint; a run that is there is left alone")
    add("--coordinator", metavar="HOST:PORT", help="as for train")
    add("--num-processes", type=int, help="as for train")
    add("--process-id", type=int, help="as for train")
    parser.description = f"{__doc__} It takes the flags of train, and ignores the config's."


def run(arguments: argparse.Namespace) -> None:
    preemption.exit_at_sigterm()
    from pg_jax import storage
    from pg_jax.parallel import hosts
    from pg_jax.training.doctor import examination

    workdir = storage.path(arguments.workdir) if arguments.workdir else None
    examination.keep_the_cpu_and_spare_memory()
    cluster = hosts.Cluster(arguments.coordinator, arguments.num_processes, arguments.process_id)
    with contextlib.ExitStack() as together:
        with examination.time_limit("devices"):  # Joining starts them.
            together.enter_context(hosts.joined(cluster))
        preemption.exit_at_sigterm()  # Joining installs JAX's own handler.
        for line in examination.examine(workdir):
            if hosts.is_first_host():
                print(line, flush=True)
