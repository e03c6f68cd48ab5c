#!/usr/bin/env python3
"""Trains on a Cloud TPU slice. Needs only Python 3.9 and gcloud.

launch/tpu.py start NAME --zone=ZONE --tpu=v5e-16 --spot --watch -- \\
    --config=lm:paper --workdir=gs://BUCKET/PATH
"""

from __future__ import annotations

import argparse
import collections
import shlex
import subprocess
import sys

from cloud_tpu.job import CHECKOUT, Job, LaunchError
from cloud_tpu.slice import Slice
from cloud_tpu.watch import Watcher


def start(tpu: Slice, flags: argparse.Namespace) -> None:
    """Create the slice, install this checkout, and train with the flags after --."""
    job = tpu.job
    if tpu.dry_run:
        tpu.create()
        tpu.state()
        tpu.start_training()
        return
    old = Job.load(job.name)
    hardware = [j and (j.zone, j.project, j.accelerator, j.spot) for j in (old, job)]
    if old and hardware[0] != hardware[1] and Slice(old, False).state():
        raise LaunchError(f"{job.name} exists as another slice, in {old.zone}. Delete it first.")
    state = tpu.state()
    if state == "ACTIVE" and "running" in tpu.workers():
        raise LaunchError(f"{job.name} is training. Stop it first, or choose another name.")
    job.save()
    if state == "FAILED":
        tpu.delete()
    if state in (None, "FAILED"):
        tpu.create()
    watcher = Watcher(tpu, flags.poll)
    watcher.until_started()
    if flags.watch:
        watcher.until_done()
    else:
        print(f"A mistake in the job shows only in its log: launch/tpu.py logs {job.name}")


def watch(tpu: Slice, flags: argparse.Namespace) -> None:
    """Replace the slice whenever it is preempted, until the job ends."""
    if not tpu.dry_run:
        Watcher(tpu, flags.poll).until_done()
        return
    for command in (tpu.state, tpu.workers, tpu.delete, tpu.create, tpu.start_training):
        command()


def status(tpu: Slice, flags: argparse.Namespace) -> None:
    """Print the state of the slice and its workers."""
    state = tpu.state()
    workers = collections.Counter(tpu.workers() if state == "ACTIVE" or tpu.dry_run else [])
    if not tpu.dry_run:
        counts = "".join(f", {count} {what}" for what, count in sorted(workers.items()))
        print(f"{tpu.job.name} ({tpu.job.accelerator}): {state or 'no slice'}{counts}")


def logs(tpu: Slice, flags: argparse.Namespace) -> None:
    """Print the end of the workers' logs."""
    tpu.show_logs(flags.worker, flags.follow)


def tensorboard(tpu: Slice, flags: argparse.Namespace) -> None:
    """Serve the work directory's curves on this machine."""
    events = f"{tpu.job.flag('--workdir').rstrip('/')}/events"
    serve = [f"{CHECKOUT}/.venv/bin/tensorboard", f"--logdir={events}"]
    for command in ([f"{CHECKOUT}/launch/install.sh"], serve):
        if tpu.dry_run:
            print(shlex.join(command))
        elif subprocess.run(command).returncode:
            raise LaunchError(f"{command[0]} failed: see its output above.")


def stop(tpu: Slice, flags: argparse.Namespace) -> None:
    """Save a checkpoint and stop training. The slice stays, and is billed."""
    if not tpu.dry_run:
        tpu.job.stop_mark.touch()
    if tpu.dry_run or tpu.state() == "ACTIVE":
        tpu.stop_training()


def delete(tpu: Slice, flags: argparse.Namespace) -> None:
    """Stop, and delete the slice. The work directory stays."""
    try:
        stop(tpu, flags)
    except LaunchError as error:  # A slice that does not answer must still be deleted.
        print(f"{error} Deleting without a last checkpoint.", file=sys.stderr)
    if tpu.dry_run or tpu.state():
        tpu.delete()


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for run in (start, watch, status, logs, tensorboard, stop, delete):
        command = commands.add_parser(
            run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=run)
        add = command.add_argument
        add("name", help="of the job, its queued resource and its slice")
        add("--dry-run", action="store_true", help="print the commands, and run none")
        if run is start:
            add("--zone", required=True)
            add("--tpu", required=True, help="v4-32, v5e-16, v5p-8, v6e-256 ...")
            add("--project", help="default: gcloud's")
            add("--spot", action="store_true", help="default: on demand")
            add("--watch", action="store_true", help="go on to watch")
        if run in (start, watch):
            add("--poll", type=float, default=30, metavar="SECONDS", help="default: 30")
        if run is logs:
            add("--worker", default="all", help="a number (default: all)")
            add("--follow", action="store_true")
    return top


def main(argv: list[str]) -> int:
    end = argv.index("--") if "--" in argv else len(argv)
    flags = parser().parse_args(argv[:end])
    try:
        job: Job | None
        for word in argv[end + 1 :]:  # A --dry-run that was missed would create a slice.
            if word.partition("=")[0] in ("--dry-run", "--spot", "--watch", "--project", "--poll"):
                raise LaunchError(f"Put {word} before --. What follows that is for pg-jax train.")
        if flags.run is start:
            hardware = flags.zone, flags.project, flags.tpu, flags.spot
            job = Job.make(flags.name, *hardware, argv[end + 1 :])
        elif not (job := Job.load(flags.name)):
            raise LaunchError(f"No job named {flags.name} was started from this machine.")
        flags.run(Slice(job, flags.dry_run), flags)
    except LaunchError as error:
        print(f"tpu.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tpu.py: interrupted. The slice and its training go on.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
