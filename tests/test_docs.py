"""The manual's links lead somewhere, and its commands parse."""

import re
import shlex

from pg_jax import cli
from pg_jax.cli import config_flags
from tests.helpers import ROOT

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
        if getattr(arguments, "config", None) not in (None, "z_loss.py"):
            config_flags.load(arguments)
        parsed.append(arguments)

    for command in cli._COMMANDS.values():
        monkeypatch.setattr(command, "run", run)
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    lines = [
        line
        for line in re.findall(r"^pg-jax (.*)", text, re.MULTILINE)
        if "..." not in line and "--import" not in line
    ]
    for line in lines:
        cli._run(shlex.split(line.replace('"${config[@]}"', "--config=lm:paper"), comments=True))
    assert len(parsed) == len(lines) > 30
