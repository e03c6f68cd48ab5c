"""Runs pg-jax's commands into one folder. Each resumes by itself, and so a whole study does."""

import argparse
import contextlib
import dataclasses
import io
import json
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pg_jax import cli

Report = dict[str, Any]  # The JSON of `pg-jax score`.


class System(NamedTuple):
    title: str
    config: str
    keys: Mapping[str, object]
    after: str = ""


def seeds(text: str) -> list[int]:
    return [int(seed) for seed in text.split(",")]


@dataclasses.dataclass(frozen=True)
class Study:
    data: Path
    folder: Path
    scale: float = 1.0
    seed: int = 0

    @classmethod
    def for_each_seed(cls, about: str | None, needs: Sequence[str]) -> Iterator["Study"]:
        """`needs` names the files of the data folder, so that a missing one shows at once.

        Seed 0 has the folder itself, so that a finished study can be given more seeds.
        """
        parser = argparse.ArgumentParser(description=about)
        parser.add_argument("data", type=Path, help=f"a folder with {', '.join(needs)}")
        parser.add_argument("folder", type=Path, help="for the runs, outputs, tables and plots")
        parser.add_argument("--scale", type=float, default=1.0, help="of every run's steps")
        parser.add_argument("--seeds", type=seeds, default=[0], help="such as 0,1,2 (default: 0)")
        flags = parser.parse_args()
        if missing := [name for name in needs if not (flags.data / name).is_file()]:
            parser.error(f"{flags.data} lacks {', '.join(missing)}.")
        if not 0 < flags.scale < 10_000:
            parser.error("--scale must be above 0 and below 10,000.")
        whole = cls(flags.data.resolve(), flags.folder.resolve(), flags.scale)
        folders = {seed: whole.folder / (f"seed-{seed}" if seed else "") for seed in flags.seeds}
        for seed, folder in folders.items():
            folder.mkdir(parents=True, exist_ok=True)
            yield dataclasses.replace(whole, folder=folder, seed=seed)
        if len(folders) > 1:
            whole.compare(list(folders.values()))

    def compare(self, folders: Sequence[Path]) -> None:
        """Writes the mean and spread of each system's figures over the seeds."""
        runs = [file.parent for folder in folders for file in sorted(folder.glob("*/run.json"))]
        flags: list[object] = [run.relative_to(self.folder) for run in runs]
        for file in (file for folder in folders for file in folder.glob("test.scores.json")):
            systems = {row["system"] for row in json.loads(file.read_bytes())["rows"]}
            if any(file.parent / system in runs for system in systems):
                flags.append(f"--scores={file}")
        self.write("seeds.md", self.pg_jax("compare", *flags, "--format=markdown").rstrip())
        print(self.folder / "seeds.md")

    @property
    def shared_folder(self) -> Path:
        """For what every seed can use."""
        return self.folder.parent if self.seed else self.folder

    def steps(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def pg_jax(self, *flags: object) -> str:
        """A command that fails has said why, so the study only passes its status on.

        It runs in this process, as only one can hold an accelerator.
        """
        words = list(map(str, flags))
        print("$ pg-jax", shlex.join(words), file=sys.stderr)
        output = io.TextIOWrapper(content := io.BytesIO(), encoding="utf-8")
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(output):
            if status := cli.main(words):
                sys.exit(status)
        return content.getvalue().decode()

    def split(self, files: Sequence[str], *flags: str) -> Path:
        """Splits them once, and gives the folder of the parts."""
        if not (parts := self.folder / "parts").exists():
            shutil.rmtree(draft := self.folder / "parts.splitting", ignore_errors=True)
            paths = [self.data / name for name in files]
            self.pg_jax("data", "split", *paths, f"--output={draft}", *flags)
            draft.rename(parts)
        return parts

    def train(self, name: str, config: str, keys: Mapping[str, object], after: str = "") -> None:
        """With `after`, the run goes on from a copy of that one."""
        if after and not (self.folder / name).exists():
            draft = self.folder / f"{name}.copying"
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(self.folder / after, draft).rename(self.folder / name)
        overrides = [
            f"--config.{key}={value}" for key, value in {**keys, "seed": self.seed}.items()
        ]
        self.pg_jax("train", f"--config={config}", f"--workdir={name}", *overrides)

    def write_cases(self, part: str, cases: Sequence[Sequence[str]]) -> None:
        """Each case is an input and then its references."""
        for column, texts in enumerate(zip(*cases, strict=True)):
            name = f"{part}.reference-{column}.txt" if column else f"{part}.txt"
            self.write(name, "\n".join(texts))

    def draw(self, part: str, name: str, model: str, *flags: str) -> None:
        files = f"--input={part}.txt", f"--output={part}.{name}.jsonl", "--format=jsonl", "--resume"
        self.pg_jax("generate", f"--model={model}", *files, *flags)

    def inputs(self, part: str) -> list[str]:
        return (self.folder / f"{part}.txt").read_text(encoding="utf-8").split("\n")[:-1]

    def outputs(self, part: str, name: str) -> list[list[str]]:
        with (self.folder / f"{part}.{name}.jsonl").open(encoding="utf-8") as lines:
            return [[p["text"] for p in json.loads(line)["paraphrases"]] for line in lines]

    def first_outputs(self, part: str, name: str) -> list[str]:
        """An input with no output gets an empty one."""
        return ["".join(own[:1]) for own in self.outputs(part, name)]

    def score(self, part: str, names: Sequence[str], *flags: str) -> Report:
        """In the report, each system has the name that `draw` got."""
        files = {f"{part}.{name}.jsonl": name for name in names}
        given = [f"--source={part}.txt", *(f"--hypothesis={file}" for file in files)]
        if (self.folder / f"{part}.reference-1.txt").exists():
            given.append(f"--reference={part}.reference-*.txt")
        report = json.loads(self.pg_jax("score", *given, "--format=json", *flags))
        for row in report["rows"] + [test[end] for test in report["comparisons"] for end in "ab"]:
            row["system"] = files.get(row["system"], row["system"])
        self.write(f"{part}.scores.json", json.dumps(report, indent=2))
        return report

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text + "\n", encoding="utf-8")
