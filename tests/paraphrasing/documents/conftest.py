"""Commands with a stand-in for the model, so that a test chooses the paraphrases."""

import itertools
import logging
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from pg_jax import Paraphraser, cli
from pg_jax.paraphrasing.documents import job
from pg_jax.paraphrasing.results import Paraphrase, Result


class FakeModel:
    """Takes its inputs four at a time, as a real one takes chunks."""

    precision = "float32"

    def __init__(self):
        self.seen, self.interrupt_at = [], None
        self.paraphrases = lambda text: [f"Well, {text}"]

    def generate(self, texts, **options):
        while chunk := [passage.text for passage in itertools.islice(texts, 4)]:
            if len(self.seen) == self.interrupt_at:
                self.interrupt_at = None
                raise KeyboardInterrupt
            self.seen += chunk
            for text in chunk:
                found = [Paraphrase(new, 0.0) for new in self.paraphrases(text)]
                yield Result(text, found, None, Counter({} if found else {"copy": 1}))


@pytest.fixture
def model(monkeypatch, tmp_path):
    fake = FakeModel()
    saved = SimpleNamespace(identity="fake", folder=tmp_path / "model", judge="")
    monkeypatch.setattr(Paraphraser, "load", lambda *_: fake)
    monkeypatch.setattr(job, "open_model", lambda _: saved)
    return fake


@pytest.fixture
def pg_jax(model, capsys, monkeypatch, tmp_path):
    """Runs a command in an empty folder, and gives its status, output and errors."""
    log = logging.getLogger("pg_jax")
    for setting in ("handlers", "propagate"):  # The command changes these; put them back after.
        monkeypatch.setattr(log, setting, getattr(log, setting))
    monkeypatch.chdir(tmp_path)
    return lambda line: (cli.main([*line.split(), "--model=model"]), *capsys.readouterr())


@pytest.fixture
def rewrite(pg_jax):
    def run(name, content, encoding="utf-8"):
        Path(name).write_bytes(content.encode(encoding, "surrogateescape"))
        flag = "--encoding=cp1252" if encoding == "cp1252" else ""
        status, _, run.log = pg_jax(f"rewrite {name} --output=out --overwrite {flag}")
        assert status == 0, run.log
        return Path("out").read_bytes().decode(encoding, "surrogateescape")

    return run
