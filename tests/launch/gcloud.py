"""A stand-in for gcloud and the cloud behind it. It takes only documented flags.

Tests call a `Cloud` in their own process. Run as a program, it keeps one in $CLOUD/cloud.json.
"""

import argparse
import dataclasses
import fnmatch
import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

RUNTIMES = {
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
# A name ends in = if it takes a value, and in ! if it is also required.
REMOTE = "--worker= --internal-ip"
FLAGS = {
    "queued-resources create": "--node-id! --accelerator-type! --runtime-version! --spot "
    "--network= --subnetwork= --range= --tags= --service-account= --scopes= --labels= --metadata= "
    "--internal-ips --reserved --shielded-secure-boot --valid-after-duration= --valid-after-time= "
    "--valid-until-duration= --valid-until-time=",
    "queued-resources describe": "--format!",
    "queued-resources delete": "--force",
    "tpu-vm describe": "--format!",
    "tpu-vm ssh": f"{REMOTE} --command! --ssh-flag=",
    "tpu-vm scp": f"target= {REMOTE} --scp-flag=",
}
ALPHA = {
    "create": "--autocheckpoint-enabled --provisioning-model= --max-run-duration= --reservation=",
    "ssh": "--tunnel-through-iap",
    "scp": "--tunnel-through-iap",
}
UNDELETABLE = ("CREATING", "PROVISIONING", "SUSPENDING", "DELETING")
PROVISIONING_MODELS = ("standard", "spot", "flex-start", "reservation-bound")
NO_CAPACITY = 'There is no more capacity in the zone "z".'


class Refusal(Exception):
    pass


@functools.cache
def parser(group, verb, alpha):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    more = ALPHA.get(verb, "") * alpha
    for flag in f"name= --zone! --project= --quiet {FLAGS[f'{group} {verb}']} {more}".split():
        kind = {"!": {"required": True}, "=": {}}.get(flag[-1], {"action": "store_true"})
        parser.add_argument(flag.rstrip("=!"), **kind)
    return parser


@dataclasses.dataclass
class Cloud:
    folder: str
    default_project: str = "home"
    objects: dict = dataclasses.field(default_factory=lambda: {"bucket": ["a b/x.tsv"]})
    # The one slice that there is room for: the flags that created it, or None.
    slice: dict | None = None
    # REQUEST, REQUEST:INITIATOR or ACTIVE:NODE, where MAINTENANCE is a READY node in bad health.
    state: str = "ACTIVE"
    # Each look at the request takes the next. GONE is a deletion, and UNAVAILABLE fails one look.
    coming: list = dataclasses.field(default_factory=list)
    # For a verb, the errors of its next calls.
    errors: dict = dataclasses.field(default_factory=dict)
    # With real workers, commands run in folders. Others have a state, and `outcomes` of each start.
    real_workers: bool = False
    worker: str = "idle"
    outcomes: list = dataclasses.field(default_factory=list)
    calls: list = dataclasses.field(default_factory=list)

    def answer(self, words):
        """Returns the output, or raises a Refusal."""
        if words == ["config", "get", "project"]:
            return self.default_project + "\n"
        if words[:2] == ["storage", "ls"]:
            return self.list_objects(*words[2:])
        alpha = words[0] == "alpha"
        assert words[alpha : alpha + 2] == ["compute", "tpus"]
        group, verb, *rest = words[alpha + 2 :]
        flags = vars(parser(group, verb, alpha).parse_args(rest))
        flags["project"] = flags["project"] or self.default_project
        self.calls.append({"verb": verb, **flags})
        if self.errors.get(verb):
            raise Refusal(self.errors[verb].pop(0))
        if verb == "create":
            return self.create(flags)
        if not self.slice or any(flags[key] != self.slice[key] for key in ("zone", "project")):
            raise Refusal("NOT_FOUND: Resource was not found")
        if verb == "describe":
            assert flags["format"] == "json"
            return json.dumps(self.node() if group == "tpu-vm" else self.request())
        return self.delete(flags) if verb == "delete" else self.on_workers(verb, flags)

    def list_objects(self, pattern):
        bucket, _, path = pattern.removeprefix("gs://").partition("/")
        if bucket not in self.objects:
            raise Refusal(f"gs://{bucket} not found: 404.")
        if self.objects[bucket] is None:
            raise Refusal("403: Permission 'storage.objects.list' denied.")
        if not (found := fnmatch.filter(self.objects[bucket], path)):
            raise Refusal("One or more URLs matched no objects.")
        return "\n".join(found)

    def create(self, flags):
        assert flags["runtime_version"] == RUNTIMES[flags["accelerator_type"].partition("-")[0]]
        if "provisioning_model" in flags:  # Alpha sends one, even if it is given none.
            model = (flags["provisioning_model"] or "standard").lower().replace("_", "-")
            assert model in PROVISIONING_MODELS
            if flags["spot"] != (model == "spot"):
                raise Refusal(f"INVALID_ARGUMENT: {model} does not go with spot={flags['spot']}.")
        if self.slice:
            raise Refusal("ALREADY_EXISTS")
        if flags["project"] == "private" and not (flags["network"] and flags["internal_ips"]):
            raise Refusal("This project has no default network, and allows no external address.")
        self.slice, self.state, self.worker = flags, "ACTIVE", "idle"
        for home in self.homes():
            home.mkdir(parents=True)
        return ""

    def delete(self, flags):
        assert flags["force"] and flags["quiet"]
        if (request := self.state.partition(":")[0]) in UNDELETABLE:
            raise Refusal(f"DeleteQueuedResource is not supported when state is {request}")
        self.remove()
        return ""

    def remove(self):
        self.slice = None
        for home in self.homes():
            shutil.rmtree(home)

    def request(self):
        event = self.coming.pop(0) if self.coming else self.state
        if event == "GONE":
            self.remove()
        if event in ("GONE", "UNAVAILABLE"):
            raise Refusal(event.replace("GONE", "NOT_FOUND"))
        self.state = event
        request, _, detail = event.partition(":")
        if event != "ACTIVE" and self.worker == "running":
            self.worker = "exited 134"  # A trainer aborts when another host goes.
        by_whom = {"stateInitiator": detail} if detail and request != "ACTIVE" else {}
        why = {"failedData": {"error": {"code": 8, "message": NO_CAPACITY}}}
        return {"state": {"state": request, **by_whom, **(why if request == "FAILED" else {})}}

    def node(self):
        request, _, node = self.state.partition(":")
        if request != "ACTIVE" or node == "MISSING":
            raise Refusal("NOT_FOUND: Resource was not found")
        if node == "MAINTENANCE":
            return {"state": "READY", "health": "UNHEALTHY_MAINTENANCE"}
        return {"state": node or "READY", "health": "HEALTHY"}

    def homes(self):
        return [Path(self.folder, "slice", number) for number in "01" if self.real_workers]

    def on_workers(self, verb, flags):
        routes = flags["internal_ip"] + flags.get("tunnel_through_iap", False)
        assert routes < 2, "gcloud takes at most one of these flags."
        if self.state != "ACTIVE":
            raise Refusal(f"This TPU is {self.state}, and cannot be reached.")
        if self.slice["internal_ips"] and not routes:
            raise Refusal("The workers have no external address.")
        if not self.real_workers:
            return self.imitate_worker(flags.get("command", ""))
        output, worker = "", flags["worker"] or "0"
        for home in self.homes() if worker == "all" else [self.homes()[int(worker)]]:
            if verb == "scp":
                shutil.copy(flags["name"], home / flags["target"].split(":")[1])
            else:
                output += subprocess.check_output(
                    ["bash", "-c", flags["command"]], cwd=home, text=True
                )
        return output

    def imitate_worker(self, command):
        action = re.search(r"worker\.sh (\w+)|$", command)[1]
        if action == "start":
            self.worker = self.outcomes.pop(0) if self.outcomes else "exited 0"
        elif action == "stop" and self.worker == "running":
            self.worker = "exited 75"
        return f"pg-jax: {self.worker}\n" * 2 if action == "state" else ""


if __name__ == "__main__":
    file = Path(os.environ["CLOUD"], "cloud.json")
    cloud = Cloud(**json.loads(file.read_text()))
    try:
        print(cloud.answer(sys.argv[1:]), end="")
    except Refusal as refusal:
        sys.exit(f"ERROR: {refusal}")
    finally:
        file.with_suffix(".new").write_text(json.dumps(vars(cloud)))
        file.with_suffix(".new").replace(file)
