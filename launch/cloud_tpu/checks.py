"""What can be checked before a slice is paid for.

A check refuses only on evidence. One that cannot be made says so, and the launch goes on: this
machine may lack pg-jax, or rights to a bucket that the slice's account has.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cloud_tpu import gcloud
from cloud_tpu.job import CHECKOUT, Job, LaunchError, files_to_send

_DATA_KEYS = ("data.train", "data.validation", "data.monolingual")
_MODEL_KEYS = ("model.pretrained", "train.init_from", "decode.judge")
_BUILT_IN_DATA = ("toy:", "sample:")
_THROUGH_A_BUCKET = """Workers get no Hugging Face token, so copy a gated or private model:
  hf download MODEL --local-dir=/tmp/base --include='*.json' --include='model*.safetensors'
  gcloud storage cp '/tmp/base/*' gs://BUCKET/base/
Then give --config.model.pretrained=gs://BUCKET/base."""


def check_all(job: Job) -> None:
    has_several_workers = int(job.accelerator.rpartition("-")[2]) > 8
    if shutil.which("ssh-add") and has_several_workers:  # For one, gcloud needs no agent.
        _check_ssh_key()
    _check_config(job)
    # A run that has begun, or a prepared store, holds its own copy of the data.
    has_begun = _in_bucket(f"{job.flag('--workdir').rstrip('/')}/*")
    store = job.flag("--config.data.store").rstrip("/")
    if store and not store.startswith("gs://") and has_several_workers:
        raise LaunchError(f"The workers share no disk, so data.store must be gs://, not {store}.")
    is_prepared = store.startswith("gs://") and _in_bucket(f"{store}/*/prepared.json")
    if not has_begun and not is_prepared:
        _check_data(job)


def _check_ssh_key() -> None:
    """gcloud's scp to several workers refuses a key that a running agent does not hold."""
    key = Path("~/.ssh/google_compute_engine").expanduser()
    agent = _run("ssh-add", "-l")
    if not key.exists():
        if agent.returncode == 0:
            raise LaunchError(
                f"gcloud's SSH key is missing. Run: ssh-keygen -t rsa -f ~/.ssh/{key.name} "
                f"&& ssh-add ~/.ssh/{key.name}"
            )
        return  # gcloud makes one with no passphrase, which needs no agent.
    if agent.returncode == 0:
        fingerprint = _run("ssh-keygen", "-lf", str(key)).stdout.split()[1:2]
        usable = all(word in agent.stdout for word in fingerprint)
    else:
        usable = _run("ssh-keygen", "-y", "-P", "", "-f", str(key)).returncode == 0
    if not usable:
        raise LaunchError(f"gcloud's SSH key is not loaded. Run: ssh-add ~/.ssh/{key.name}")


def _check_config(job: Job) -> None:
    file = job.flag("--config").partition(":")[0]
    if file.endswith(".py"):
        _require_sent(file)
    print("Checking the config with launch/plan.sh, which can take minutes.", flush=True)
    flags = f"--topology={job.accelerator}", *job.without("--workdir")
    with tempfile.TemporaryDirectory() as empty:
        # Workers have neither this machine's Hugging Face token, nor what it has downloaded.
        as_a_worker = {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_CACHE": empty}
        plan = _run(str(CHECKOUT / "launch/plan.sh"), *flags, **as_a_worker)
    _, marked, message = f"\n{plan.stderr}".rpartition("\npg-jax: ")
    reason = (message if marked else plan.stderr.strip().rpartition("\n")[2]).strip()
    if plan.returncode == 2 and "HF_TOKEN" in reason:
        raise LaunchError(f"The job would fail: {reason.partition('. ')[0]}. {_THROUGH_A_BUCKET}")
    # Google has some sizes of slice that `plan` does not know.
    if plan.returncode == 2 and "slice to plan for" not in reason:
        raise LaunchError(f"The job would fail. {reason}")
    if plan.returncode:
        _skip("the config", reason)
        return
    print(plan.stdout, end="")
    if "\nIt does not fit." in plan.stdout:
        raise LaunchError(f"The config is too large for {job.accelerator}: see the plan above.")
    if "\nIt fits." not in plan.stdout:
        _skip("the memory", reason)


def _check_data(job: Job) -> None:
    lists = [job.flag(f"--config.{key}") for key in _DATA_KEYS]
    names = [name.strip() for name in ",".join(lists).split(",") if name.strip()]
    # The shipped `paper` configs name datasets, unless a flag names other data.
    is_paper = re.fullmatch(r"\w+:paper", job.flag("--config")) and not lists[0]
    if job.flag("--config") == "lm:paper":  # Its monolingual text is a dataset too.
        is_paper = is_paper or job.without("--config.data.monolingual") == job.train_flags
    if is_paper or any(name.startswith("tfds:") for name in names):
        raise LaunchError(
            "The job reads TensorFlow Datasets, which a new slice does not have. Run pg-jax data "
            "prepare with --config.data.store=gs://BUCKET/store, and give that flag here too."
        )
    for name in filter(None, [*names, job.flag("--config.model.vectors")]):
        if name.startswith("gs://"):
            if not _in_bucket(name):
                raise LaunchError(f"No file matches {name}.")
        elif not name.startswith(_BUILT_IN_DATA):
            _require_sent(name)
    for folder in (job.flag(f"--config.{key}") for key in _MODEL_KEYS):
        if folder and (CHECKOUT / Path(folder).expanduser()).is_dir():
            _require_sent(f"{folder}/*.json")


def _require_sent(pattern: str) -> None:
    """Workers run in their copy of the checkout, and have no other file of this machine."""
    wanted = Path(pattern)
    sent = (Path(name) for name in files_to_send())
    if not any(
        # Git lists a link to a folder as one file, and the workers get all that is in the folder.
        (file in wanted.parents and any(CHECKOUT.glob(pattern)))
        or file == wanted
        or (len(file.parts) == len(wanted.parts) and file.match(pattern))
        for file in sent
    ):
        raise LaunchError(
            f"The workers would not have {pattern}. They see gs://, and the files of this "
            "checkout that git does not ignore, by paths relative to its top."
        )


def _in_bucket(pattern: str) -> bool:
    """Whether an object matches. If that cannot be told, it is taken to."""
    try:
        gcloud.run(["storage", "ls", pattern])
    except gcloud.GcloudError as error:
        if "matched no objects" in str(error):
            return False
        if "not found: 404" in str(error):
            raise LaunchError(f"The bucket of {pattern} does not exist.") from None
        _skip(pattern, str(error))
    return True


def _run(*command: str, **variables: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            cwd=CHECKOUT,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
    except OSError as error:
        raise LaunchError(f"{command[0]} cannot be run: {error.strerror}.") from None


def _skip(what: str, reason: str) -> None:
    print(f"tpu.py: {what} is not checked: {reason}", file=sys.stderr)
