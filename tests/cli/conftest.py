import functools
import logging

import pytest

from pg_jax import Paraphraser, cli

_load_once = functools.cache(Paraphraser.load)


@pytest.fixture
def pg_jax(capsys, monkeypatch):
    """Runs a command in this process, and gives its status, output and errors."""
    log = logging.getLogger("pg_jax")
    for setting in ("handlers", "propagate"):  # The command changes these; put them back after.
        monkeypatch.setattr(log, setting, getattr(log, setting))
    monkeypatch.setattr(Paraphraser, "load", _load_once)
    return lambda *flags: (cli.main(list(map(str, flags))), *capsys.readouterr())
