"""What `start` was asked for, kept on this machine so that a new slice gets the same job."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FORMAT_VERSION = 1
_ESSENTIALS = "pg_jax configs launch pyproject.toml requirements.txt README.md LICENSE"
# Each generation's name in the API, and its runtime.
_GENERATIONS = {
    "v4": ("v4", "tpu-ubuntu2204-base"),
    "v5e": ("v5litepod", "v2-alpha-tpuv5-lite"),
    "v5litepod": ("v5litepod", "v2-alpha-tpuv5-lite"),
    "v5p": ("v5p", "v2-alpha-tpuv5"),
    "v6e": ("v6e", "v2-alpha-tpuv6e"),
}


class LaunchError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    zone: str
    project: str | None
    accelerator: str
    runtime: str
    spot: bool
    train_flags: list[str]

    @classmethod
    def make(
        cls, name: str, zone: str, project: str | None, tpu: str, spot: bool, flags: list[str]
    ) -> Job:
        generation, _, size = tpu.partition("-")
        if generation not in _GENERATIONS or not size.isdecimal():
            raise LaunchError(f"--tpu is {tpu!r}; give one like v4-32, v5e-16, v5p-8 or v6e-16.")
        prefix, runtime = _GENERATIONS[generation]
        job = cls(name, zone, project, f"{prefix}-{size}", runtime, spot, flags)
        if not job.flag("--config") or not job.flag("--workdir").startswith("gs://"):
            raise LaunchError(
                "After --, give --config and --workdir=gs://BUCKET/PATH: "
                "a slice's own disks go when it does."
            )
        return job

    @classmethod
    def load(cls, name: str) -> Job | None:
        if not (file := _folder(name) / "job.json").exists():
            return None
        fields = json.loads(file.read_text())
        if fields.pop("format_version") > FORMAT_VERSION:
            raise LaunchError(f"{file} was written by a newer pg-jax. Upgrade to read it.")
        return cls(**fields)

    @property
    def code(self) -> Path:
        return _folder(self.name) / "code.tar.gz"

    @property
    def stop_mark(self) -> Path:
        """Tells a watcher that the user stopped the job."""
        return _folder(self.name) / "stopped"

    def flag(self, name: str) -> str:
        values = [""]
        for flag, following in zip(self.train_flags, [*self.train_flags[1:], ""]):  # noqa: B905
            if flag.partition("=")[0] == name:
                values.append(flag.partition("=")[2] if "=" in flag else following)
        return values[-1]

    def save(self) -> None:
        """With the checkout as it is now, so that later edits do not reach a resumed run."""
        self.code.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(self.code, "w:gz", dereference=True) as archive:
            for name in _files():
                if (CHECKOUT / name).exists():
                    archive.add(CHECKOUT / name, name)
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        (_folder(self.name) / "job.json").write_text(json.dumps(fields, indent=2))
        self.stop_mark.unlink(missing_ok=True)


def _folder(name: str) -> Path:
    if not re.fullmatch("[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise LaunchError(f"The name {name!r} must be lower-case letters, digits and hyphens.")
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "pg-jax", name).expanduser()


def _files() -> list[str]:
    if not (CHECKOUT / ".git").exists() or not shutil.which("git"):
        return _ESSENTIALS.split()
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    return subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0")[:-1]
