"""The models that come with the package. Each is an exported folder beside this file."""

import os
from pathlib import Path

from pg_jax.errors import UserError
from pg_jax.text import languages

ENGLISH, MULTILINGUAL, JUDGE = "ready:english", "ready:multilingual", "ready:judge"
_PREFIX, _HERE = "ready:", Path(__file__).parent


def default(*named: str | None) -> str:
    """The ready model for a job that names these languages. None stands for English."""
    foreign = any(languages.code(language) != "en" for language in named if language)
    return MULTILINGUAL if foreign else ENGLISH


def credit(folder: os.PathLike[str]) -> str:
    """Whose data a ready model was trained on. It is empty for any other folder."""
    if Path(folder).parent != _HERE:
        return ""
    return " ".join(Path(folder, "README.md").read_text("utf-8").split())


def located(model: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The folder that `ready:NAME` stands for. Any other path comes back as it is."""
    if not (name := os.fspath(model)).startswith(_PREFIX):
        return model
    folders = {_PREFIX + file.parent.name: file.parent for file in _HERE.glob("*/model.json")}
    if name not in folders:
        raise UserError(f"There is no model {name}. The ready ones: {', '.join(sorted(folders))}.")
    return folders[name]
