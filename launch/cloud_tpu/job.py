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
# Version 2 has no skip_doctor. Version 1 has no gcloud_flags either, and may have no project.
FORMAT_VERSION = 3
_NAME = re.compile("[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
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
    gcloud_flags: list[str] = dataclasses.field(default_factory=list)
    skip_doctor: bool = False

    @classmethod
    def make(
        cls,
        name: str,
        zone: str,
        project: str | None,
        tpu: str,
        spot: bool,
        train_flags: list[str],
        gcloud_flags: list[str],
    ) -> Job:
        generation, _, size = tpu.partition("-")
        if generation.lower() in ("tpu7x", "v7x", "v7"):
            raise LaunchError("This launcher uses the Cloud TPU API, which does not cover TPU7x.")
        if generation not in _GENERATIONS or not size.isdecimal():
            raise LaunchError(f"--tpu is {tpu!r}; give one like v4-32, v5e-16, v5p-8 or v6e-16.")
        prefix, runtime = _GENERATIONS[generation]
        job = cls(name, zone, project, f"{prefix}-{size}", runtime, spot, train_flags, gcloud_flags)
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

    def note_slice(self, exists: bool) -> None:
        """Keeps what was last seen, so that every command can end with a reminder."""
        mark = _folder(self.name) / "deleted"
        if exists:
            mark.unlink(missing_ok=True)
        elif mark.parent.exists():
            mark.touch()

    def flag(self, name: str) -> str:
        values = [""]
        for flag, following in zip(self.train_flags, [*self.train_flags[1:], ""]):  # noqa: B905
            if flag.partition("=")[0] == name:
                values.append(flag.partition("=")[2] if "=" in flag else following)
        return values[-1]

    def without(self, name: str) -> list[str]:
        """The flags for `pg-jax train`, less this one and its value."""
        pairs = zip(["", *self.train_flags], self.train_flags)  # noqa: B905
        return [word for before, word in pairs if name not in (before, word.partition("=")[0])]

    def save(self) -> None:
        """With the checkout as it is now, so that later edits do not reach a resumed run."""
        self.code.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(self.code, "w:gz", dereference=True) as archive:
            for name in files_to_send():
                archive.add(CHECKOUT / name, name)
        self.save_settings()
        self.stop_mark.unlink(missing_ok=True)

    def save_settings(self) -> None:
        # It is replaced in one step, since `delete` cannot work from half a file.
        draft = _folder(self.name) / "job.json.new"
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        draft.write_text(json.dumps(fields, indent=2))
        draft.replace(draft.with_suffix(""))


def may_have_slice(name: str) -> bool:
    """Whether a job of this name was started here, and its slice has not been seen to be gone."""
    if not _NAME.fullmatch(name):
        return False
    return (_folder(name) / "job.json").exists() and not (_folder(name) / "deleted").exists()


def files_to_send() -> list[str]:
    if (CHECKOUT / ".git").exists() and shutil.which("git"):
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        names = subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0")[:-1]
        return [name for name in names if (CHECKOUT / name).exists()]
    tops = [CHECKOUT / name for name in _ESSENTIALS.split()]
    paths = (path for top in tops for path in (top, *top.rglob("*")))
    return [str(path.relative_to(CHECKOUT)) for path in paths if path.is_file()]


def _folder(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise LaunchError(f"The name {name!r} must be lower-case letters, digits and hyphens.")
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "pg-jax", name).expanduser()
