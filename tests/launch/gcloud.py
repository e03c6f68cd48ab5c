"""A stand-in for gcloud: it takes only documented flags, and runs workers' commands in folders.

CLOUD names its own folder, where `states` holds the coming answers to `describe`.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])
RUNTIMES = {
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
REQUIRED, SWITCH = {"required": True}, {"action": "store_true"}
FLAGS = {
    "queued-resources create": {
        "--node-id": REQUIRED,
        "--accelerator-type": REQUIRED,
        "--runtime-version": REQUIRED,
        "--spot": SWITCH,
    },
    "queued-resources describe": {"--format": {"choices": ["value(state.state)"]}},
    "queued-resources delete": {"--force": SWITCH},
    "tpu-vm ssh": {"--worker": {"default": "0"}, "--command": REQUIRED, "--ssh-flag": {}},
    "tpu-vm scp": {"target": {}, "--worker": {"default": "0"}, "--scp-flag": {}},
}
COMMON = {"name": {}, "--zone": REQUIRED, "--project": {}, "--quiet": SWITCH}

assert sys.argv[1:3] == ["compute", "tpus"]
verb, parser = sys.argv[4], argparse.ArgumentParser(allow_abbrev=False)
for flag, settings in (COMMON | FLAGS[" ".join(sys.argv[3:5])]).items():
    parser.add_argument(flag, **settings)
flags = parser.parse_args(sys.argv[5:])
with open(CLOUD / "calls", "a") as calls:
    print(json.dumps({"verb": verb, **vars(flags)}), file=calls)

homes = [CLOUD / "slice" / number for number in "01"]
if verb == "create":
    assert flags.runtime_version == RUNTIMES[re.fullmatch(r"(\w+)-\d+", flags.accelerator_type)[1]]
    for home in homes:
        home.mkdir(parents=True)  # Fails if the slice exists, as gcloud would.
elif not (CLOUD / "slice").exists():
    sys.exit("ERROR: NOT_FOUND: Resource was not found")
elif verb == "describe":
    state, *later = (CLOUD / "states").read_text().split() or ["ACTIVE"]
    (CLOUD / "states").write_text("\n".join(later))
    sys.exit("ERROR: UNAVAILABLE") if state == "UNAVAILABLE" else print(state)
elif verb == "delete":
    assert flags.force and flags.quiet
    shutil.rmtree(CLOUD / "slice")
else:
    for home in homes if flags.worker == "all" else [homes[int(flags.worker)]]:
        if verb == "scp":
            shutil.copy(flags.name, home / flags.target.split(":")[1])
        else:
            subprocess.run(["bash", "-c", flags.command], cwd=home, check=True)
