#!/usr/bin/env python3
"""Trains on a Cloud TPU slice. Needs only Python 3.9 and gcloud.

launch/tpu.py start NAME --zone=ZONE --tpu=v5e-16 --spot --watch -- \\
    --config=lm:paper --workdir=gs://BUCKET/PATH
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import shlex
import subprocess
import sys

from cloud_tpu import checks, ending, gcloud
from cloud_tpu.job import CHECKOUT, Job, LaunchError
from cloud_tpu.slice import Slice
from cloud_tpu.watch import Watcher

# These go to gcloud under the same names.
_GCLOUD_OPTIONS = {
    "--network": "default: the network named default",
    "--subnetwork": "in the zone's region",
    "--range": "the workers' addresses, as a CIDR block",
    "--tags": "network tags, with commas between",
    "--service-account": "the address of the account that the workers run as",
    "--scopes": "that account's scopes, with commas between",
    "--labels": "KEY=VALUE,...",
    "--metadata": "KEY=VALUE,...",
    "--provisioning-model": "flex-start, reservation-bound ...; needs gcloud alpha",
    "--max-run-duration": "for flex-start: how long a slice lasts, such as 4h; needs gcloud alpha",
    "--valid-after-duration": "the least time that a request waits",
    "--valid-after-time": "the earliest time for a slice",
    "--valid-until-duration": "how long a request waits before it fails",
    "--valid-until-time": "when a request that still waits fails",
    "--reservation": "the name of the reservation to use; needs gcloud alpha",
}
_GCLOUD_SWITCHES = {
    "--internal-ips": "give the workers no external address, and ssh to their internal ones",
    "--tunnel-through-iap": "ssh through Identity-Aware Proxy; needs gcloud alpha",
    "--reserved": "use reserved capacity",
    "--shielded-secure-boot": "boot the workers with Secure Boot",
    "--autocheckpoint-enabled": "have Google signal before maintenance; needs gcloud alpha",
}
_OWN_FLAGS = {"--dry-run", "--spot", "--watch", "--project", "--poll", "--skip-doctor"}


def start(tpu: Slice, flags: argparse.Namespace) -> None:
    """Create the slice, install this checkout, and train with the flags after --."""
    job = tpu.job
    if tpu.dry_run:
        tpu.create()
        tpu.state()
        tpu.start_training()
        return
    if old := Job.load(job.name):
        _refuse_another_slice(Slice(old, dry_run=False), job)
    state = tpu.state()
    if state and state.node == "READY" and "running" in tpu.workers():
        raise LaunchError(f"{job.name} is training. Stop it first, or choose another name.")
    needs_slice = not state or state.is_past_use or state.request in ("SUSPENDING", "DELETING")
    if needs_slice:
        checks.check_all(job)
    job.save()
    if needs_slice and state:
        tpu.delete()
    if needs_slice:
        tpu.create()
    watcher = Watcher(tpu, flags.poll)
    watcher.until_started()
    if flags.watch:
        watcher.until_done()
    else:
        print(f"A mistake in the job shows only in its log: launch/tpu.py logs {job.name}")


def _refuse_another_slice(old: Slice, job: Job) -> None:
    """Saving the new job would lose the only record of the old one's slice."""
    before, now = [
        (j.zone, j.project, j.accelerator, j.spot, set(j.gcloud_flags) - {"--tunnel-through-iap"})
        for j in (old.job, job)
    ]
    if old.state() and before != now:
        raise LaunchError(
            f"{job.name} exists as another slice, in {old.job.zone} of the project "
            f"{old.job.project}. Delete it first, or give the flags that it was started with."
        )
    if old.project_is_a_guess:
        print(f"tpu.py: {_unknown_project(old.job)}", file=sys.stderr)


def _unknown_project(job: Job) -> str:
    delete = ["gcloud", "compute", "tpus", "queued-resources", "delete", job.name, "--force"]
    return (
        f"The project {job.project} has no slice named {job.name}, but the stored job does not say "
        f"which project it used. If it was another, run: {shlex.join(delete)} "
        f"--zone={shlex.quote(job.zone)} --project=PROJECT"
    )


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
    reachable = tpu.dry_run or (state and state.node == "READY")
    workers = collections.Counter(tpu.workers() if reachable else [])
    if not tpu.dry_run:
        counts = "".join(f", {count} {what}" for what, count in sorted(workers.items()))
        print(f"{tpu.job.name} ({tpu.job.accelerator}): {state or 'no slice'}{counts}")
    if tpu.project_is_a_guess:
        print(_unknown_project(tpu.job))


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
    if tpu.is_reachable():
        tpu.stop_training()


def delete(tpu: Slice, flags: argparse.Namespace) -> None:
    """Stop, and delete the slice. The work directory stays."""
    try:
        stop(tpu, flags)
    except LaunchError as error:  # A slice that does not answer must still be deleted.
        print(f"{error} Deleting without a last checkpoint.", file=sys.stderr)
    if not tpu.dry_run:
        print(f"Deleting {tpu.job.name} from the project {tpu.job.project}.", flush=True)
    tpu.delete()
    if tpu.project_is_a_guess:
        raise LaunchError(
            f"{_unknown_project(tpu.job)}\nOnce it is gone, remove {tpu.job.code.parent}."
        )
    if not tpu.dry_run:
        print(f"{tpu.job.name} is gone.")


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
            add("--project", help="default: gcloud's, as it is now")
            add("--spot", action="store_true", help="default: on demand")
            add("--watch", action="store_true", help="go on to watch")
            add("--skip-doctor", action="store_true", help="train without running pg-jax doctor")
            for option, text in _GCLOUD_OPTIONS.items():
                add(option, dest=option, metavar="VALUE", help=text)
            for switch, text in _GCLOUD_SWITCHES.items():
                add(switch, dest=switch, action="store_true", help=text)
        if run in (start, watch):
            add("--poll", type=float, default=30, metavar="SECONDS", help="default: 30")
        if run is logs:
            add("--worker", default="all", help="a number (default: all)")
            add("--follow", action="store_true")
    return top


def _new_job(flags: argparse.Namespace, train_flags: list[str]) -> Job:
    given = vars(flags)
    for_gcloud = [f"{option}={given[option]}" for option in _GCLOUD_OPTIONS if given[option]]
    for_gcloud += [switch for switch in _GCLOUD_SWITCHES if given[switch]]
    model = (given["--provisioning-model"] or "").lower()
    spot = flags.spot or model == "spot"
    if spot and (given["--reserved"] or given["--reservation"] or model not in ("", "spot")):
        raise LaunchError("A slice is --spot, or reserved or provisioned another way, not both.")
    hardware = flags.zone, flags.project, flags.tpu, spot
    job = Job.make(flags.name, *hardware, train_flags, for_gcloud)
    job = dataclasses.replace(job, skip_doctor=flags.skip_doctor)
    if job.project or flags.dry_run:
        return job
    # The job keeps its project, or a change of gcloud's default would hide its slice.
    if not (project := gcloud.default_project()):
        raise LaunchError("gcloud has no default project. Give --project.")
    return dataclasses.replace(job, project=project)


def _run(own_words: list[str], train_flags: list[str]) -> None:
    flags = parser().parse_args(own_words)
    for word in train_flags:  # A --dry-run that was missed would create a slice.
        if word.partition("=")[0] in {*_OWN_FLAGS, *_GCLOUD_OPTIONS, *_GCLOUD_SWITCHES}:
            raise LaunchError(f"Put {word} before --. What follows that is for pg-jax train.")
    if not flags.dry_run:
        gcloud.require_installed()
    job = _new_job(flags, train_flags) if flags.run is start else Job.load(flags.name)
    if not job:
        raise LaunchError(f"No job named {flags.name} was started from this machine.")
    flags.run(Slice(job, flags.dry_run), flags)


def main(argv: list[str]) -> int:
    end = argv.index("--") if "--" in argv else len(argv)
    return ending.run_then_remind(lambda: _run(argv[:end], argv[end + 1 :]), argv[1:end])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
