"""Every gcloud command that a job's slice needs."""

from __future__ import annotations

import dataclasses
import json
import re
import shlex
import time
from typing import Any, NamedTuple

from cloud_tpu import gcloud
from cloud_tpu.gcloud import GcloudError
from cloud_tpu.job import Job

_HOME = "pg-jax-job"  # On each worker.
_WORKER = f"{_HOME}/code/launch/cloud_tpu/worker.sh"
_KEEP_ALIVE = "-oServerAliveInterval=15"  # Or a preempted worker leaves ssh waiting for hours.
_UNPACK = (
    f"mkdir -p {_HOME}/code && "
    f"find {_HOME}/code -mindepth 1 -maxdepth 1 ! -name .venv -exec rm -rf {{}} + && "
    f"tar -xzf {_HOME}.tar.gz -C {_HOME}/code"
)
_TUNNEL = "--tunnel-through-iap"
_MODEL = "--provisioning-model"
_ONLY_IN_ALPHA = (
    "--autocheckpoint-enabled",
    "--max-run-duration",
    "--reservation",
    _MODEL,
    _TUNNEL,
)
# The API may refuse to delete a request in these states, which all pass by themselves.
_PASSING_STATES = ("CREATING", "PROVISIONING", "SUSPENDING", "DELETING")
_FAILED_DELETES = 10
_SECONDS_BETWEEN_DELETES = 15


class State(NamedTuple):
    """A queued resource can stay ACTIVE while its node, the VMs themselves, is out of use."""

    request: str
    initiator: str = ""  # USER or SERVICE, for a request that is SUSPENDING or SUSPENDED.
    node: str = ""  # It is read only while the request is ACTIVE.
    in_maintenance: bool = False
    reason: str = ""  # The API's own, for a request that FAILED.

    @property
    def is_usable(self) -> bool:
        return self.node == "READY" and not self.in_maintenance

    @property
    def is_past_use(self) -> bool:
        """Whether waiting cannot help. A node is UNKNOWN after a repair that failed."""
        ended_node = self.node in ("PREEMPTED", "TERMINATED", "STOPPED", "UNKNOWN")
        return ended_node or self.request in ("FAILED", "SUSPENDED")

    def __str__(self) -> str:
        text = self.request + f" by the {self.initiator.lower()}" * bool(self.initiator)
        text += f", node {self.node}" * (self.node not in ("", "READY"))
        text += f" ({self.reason})" * bool(self.reason)
        return text + ", in maintenance" * self.in_maintenance


class Slice:
    def __init__(self, job: Job, dry_run: bool):
        self.job, self.dry_run = job, dry_run
        # A job of format 1 may lack a project. Only finding its slice shows that the default is it.
        self.project_is_a_guess = not job.project and not dry_run
        if self.project_is_a_guess:
            self.job = dataclasses.replace(job, project=gcloud.default_project())

    def state(self) -> State | None:
        """None if there is no such queued resource."""
        request = self._describe("queued-resources")
        self._note(exists=request is not None)
        if request is None:
            return None
        fields = request.get("state", {})
        name, initiator = fields.get("state", "STATE_UNSPECIFIED"), fields.get("stateInitiator")
        if name != "ACTIVE" and not self.dry_run:
            reason = fields.get("failedData", {}).get("error", {}).get("message", "")
            return State(name, initiator if initiator in ("USER", "SERVICE") else "", reason=reason)
        node = self._describe("tpu-vm") or {}
        in_maintenance = node.get("health") == "UNHEALTHY_MAINTENANCE"
        return State(name, "", node.get("state", "MISSING"), in_maintenance)

    def is_reachable(self) -> bool:
        """gcloud's ssh refuses a node that is not READY."""
        state = self.state()
        return self.dry_run or (state is not None and state.node == "READY")

    def create(self) -> None:
        job = self.job
        flags = [f"--accelerator-type={job.accelerator}", f"--runtime-version={job.runtime}"]
        flags += ["--spot"] * job.spot + [flag for flag in job.gcloud_flags if flag != _TUNNEL]
        if job.spot and self._has(*_ONLY_IN_ALPHA) and not self._has(_MODEL):
            flags.append(f"{_MODEL}=SPOT")  # Alpha would send STANDARD, which Google refuses.
        self._note(exists=True)  # A request may go through even if gcloud fails or is interrupted.
        self._gcloud("queued-resources", "create", job.name, f"--node-id={job.name}", *flags)

    def delete(self) -> None:
        """Returns once the slice is gone, however long it takes to leave a state that passes."""
        failures, said = 0, ""
        while True:
            try:
                self._gcloud("queued-resources", "delete", self.job.name, "--force", quiet=True)
                self._note(found=True, exists=False)
                return
            except GcloudError as error:
                # Even NOT_FOUND is no proof, as it may be about the node and not the request.
                if not (state := self._state_if_known()):
                    return
                if state.request in _PASSING_STATES:
                    failures, news = 0, f"Waiting to delete it, as it is {state.request}."
                else:
                    failures, news = failures + 1, f"{error} Trying again."
                if failures == _FAILED_DELETES:
                    raise
            if news != said:
                print(f"{self.job.name}: {news}", flush=True)
            said = news
            time.sleep(_SECONDS_BETWEEN_DELETES)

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
        self._gcloud("tpu-vm", "scp", str(self.job.code), target, *flags, *self._route())
        self._ssh(f"{_UNPACK} && {_WORKER} install")
        if self.dry_run or not self.job.stop_mark.exists():  # A stop may come during the install.
            # Workers must agree on this, so none decides it from what it remembers.
            skip = "SKIP_DOCTOR=1 " * self.job.skip_doctor
            self._ssh(skip + shlex.join([_WORKER, "start", *self.job.train_flags]))

    def stop_training(self) -> None:
        self._ssh(f"if [ -x {_WORKER} ]; then {_WORKER} stop; fi")

    def show_logs(self, worker: str = "all", follow: bool = False) -> None:
        self._ssh(f"tail -n 40 {'-F ' * follow}{_HOME}/train.log", worker)

    def _state_if_known(self) -> State | None:
        try:
            return self.state()
        except GcloudError:
            return State("STATE_UNSPECIFIED")

    def _note(self, exists: bool, found: bool = False) -> None:
        """`found` says that the slice was in this project, even if it is gone now."""
        if self.project_is_a_guess and (exists or found):
            self.project_is_a_guess = False
            self.job.save_settings()
        if not self.dry_run and not self.project_is_a_guess:
            self.job.note_slice(exists)

    def _describe(self, group: str) -> dict[str, Any] | None:
        try:
            text = self._gcloud(group, "describe", self.job.name, "--format=json", quiet=True)
            return dict(json.loads(text or "{}"))
        except ValueError:
            raise GcloudError(f"gcloud's answer is not JSON: {text[:200]!r}.") from None
        except GcloudError as error:
            if "NOT_FOUND" in str(error):
                return None
            raise

    def _has(self, *names: str) -> bool:
        return any(flag.partition("=")[0] in names for flag in self.job.gcloud_flags)

    def _route(self) -> list[str]:
        """How ssh and scp reach the workers. Their flag is spelt without the s of create's."""
        if self._has(_TUNNEL):
            return [_TUNNEL]
        return ["--internal-ip"] * self._has("--internal-ips")

    def _ssh(self, command: str, worker: str = "all", quiet: bool = False) -> str:
        flags = f"--worker={worker}", f"--ssh-flag={_KEEP_ALIVE}", f"--command={command}"
        return self._gcloud("tpu-vm", "ssh", self.job.name, *flags, *self._route(), quiet=quiet)

    def _gcloud(self, group: str, verb: str, *rest: str, quiet: bool = False) -> str:
        # A tunnel's create is in alpha too, so that a missing component shows before any bill.
        alpha = verb in ("create", "ssh", "scp") and self._has(*_ONLY_IN_ALPHA)
        words = ["alpha"] * alpha + ["compute", "tpus", group, verb, *rest]
        words += [f"--zone={self.job.zone}", "--quiet"]
        words += [f"--project={self.job.project}"] if self.job.project else []
        if self.dry_run:
            print(shlex.join(["gcloud", *words]))
            return ""
        return gcloud.run(words, show=not quiet)
