"""Every gcloud command that a job's slice needs."""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess

from cloud_tpu.job import Job, LaunchError

_HOME = "pg-jax-job"  # On each worker.
_WORKER = f"{_HOME}/code/launch/cloud_tpu/worker.sh"
_KEEP_ALIVE = "-oServerAliveInterval=15"  # Or a preempted worker leaves ssh waiting for hours.
_UNPACK = (
    f"mkdir -p {_HOME}/code && "
    f"find {_HOME}/code -mindepth 1 -maxdepth 1 ! -name .venv -exec rm -rf {{}} + && "
    f"tar -xzf {_HOME}.tar.gz -C {_HOME}/code"
)


class GcloudError(LaunchError):
    pass


class Slice:
    def __init__(self, job: Job, dry_run: bool):
        if not dry_run and not shutil.which("gcloud"):
            raise LaunchError("gcloud is not on the PATH. Install the Google Cloud CLI and log in.")
        self.job, self.dry_run = job, dry_run

    def state(self) -> str | None:
        """The queued resource's state; None if there is no such resource."""
        try:
            return self._resource("describe", "--format=value(state.state)", quiet=True).strip()
        except GcloudError as error:
            if "NOT_FOUND" in str(error):
                return None
            raise

    def create(self) -> None:
        job = self.job
        kind = [f"--accelerator-type={job.accelerator}", f"--runtime-version={job.runtime}"]
        self._resource("create", f"--node-id={job.name}", *kind, *["--spot"] * job.spot)

    def delete(self) -> None:
        self._resource("delete", "--force")

    def workers(self) -> list[str]:
        """For each: `idle`, `running`, `exited STATUS`, or `lost` to a reboot."""
        ask = f"if [ -x {_WORKER} ]; then {_WORKER} state; else echo 'pg-jax: idle'; fi"
        states = re.findall(r"pg-jax: (exited \d+|idle|running|lost)", self._ssh(ask, quiet=True))
        if not states and not self.dry_run:
            raise GcloudError("No worker answered.")
        return states

    def start_training(self) -> None:
        """All workers install before any starts, as the first would not wait long for the last."""
        target = f"{self.job.name}:{_HOME}.tar.gz"
        flags = "--worker=all", f"--scp-flag={_KEEP_ALIVE}"
        self._gcloud("tpu-vm", "scp", str(self.job.code), target, *flags)
        self._ssh(f"{_UNPACK} && {_WORKER} install")
        if self.dry_run or not self.job.stop_mark.exists():  # A stop may come during the install.
            self._ssh(shlex.join([_WORKER, "start", *self.job.train_flags]))

    def stop_training(self) -> None:
        self._ssh(f"if [ -x {_WORKER} ]; then {_WORKER} stop; fi")

    def show_logs(self, worker: str = "all", follow: bool = False) -> None:
        self._ssh(f"tail -n 40 {'-F ' * follow}{_HOME}/train.log", worker)

    def _resource(self, verb: str, *flags: str, quiet: bool = False) -> str:
        return self._gcloud("queued-resources", verb, self.job.name, *flags, quiet=quiet)

    def _ssh(self, command: str, worker: str = "all", quiet: bool = False) -> str:
        flags = f"--worker={worker}", f"--ssh-flag={_KEEP_ALIVE}", f"--command={command}"
        return self._gcloud("tpu-vm", "ssh", self.job.name, *flags, quiet=quiet)

    def _gcloud(self, *words: str, quiet: bool = False) -> str:
        command = ["gcloud", "compute", "tpus", *words, f"--zone={self.job.zone}", "--quiet"]
        command += [f"--project={self.job.project}"] if self.job.project else []
        if self.dry_run:
            print(shlex.join(command))
            return ""
        done = subprocess.run(command, capture_output=quiet, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            reason = (done.stderr or "").strip() or "see its output above."
            raise GcloudError(f"gcloud {words[0]} {words[1]} failed: {reason}")
        return done.stdout or ""
