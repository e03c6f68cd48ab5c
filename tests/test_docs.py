"""The manual's links lead somewhere, its commands parse, and its example method learns."""

import re
import shlex

import numpy as np
import pytest

from pg_jax import Paraphraser, cli, config, methods
from pg_jax.cli import config_flags
from pg_jax.data import readers
from pg_jax.train import train_run
from tests.helpers import ROOT
from tests.lm.test_lm_learns import meaning

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links, broken = 0, []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            links += 1
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == [] and links > len(PAGES)


def test_commands_have_real_flags_and_config_keys(monkeypatch):
    parsed = []

    def run(arguments):
        if getattr(arguments, "config", None) not in (None, "gru"):
            config_flags.load(arguments)
        parsed.append(arguments)

    for command in cli._COMMANDS.values():
        monkeypatch.setattr(command, "run", run)
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    lines = [line for line in re.findall(r"^pg-jax (.*)", text, re.MULTILINE) if "..." not in line]
    for line in lines:
        cli._run(shlex.split(line.replace('"${config[@]}"', "--config=lm:paper"), comments=True))
    assert len(parsed) == len(lines) > 30


@pytest.mark.slow
def test_the_guides_method_learns_to_paraphrase(tmp_path, monkeypatch):
    method, settings = blocks(ROOT / "docs/guides/adding-a-method.md", "python")
    (tmp_path / "gru.py").write_text(method)
    (tmp_path / "_config.py").write_text(settings)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    train_run(config.load(str(tmp_path / "_config.py")), str(tmp_path / "run"))
    inputs = sorted({e.source for e in readers.read(str(tmp_path / "run/data/validation.tsv"))})
    outputs = Paraphraser.load(tmp_path / "run").paraphrase(inputs, n=1, raw=True, temperature=0)
    kept = [meaning(o, "en") == meaning(i, "en") for i, (o,) in zip(inputs, outputs, strict=True)]
    assert np.mean(kept) > 0.8
