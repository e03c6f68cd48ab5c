"""The three files of docs/guides/extending.md, as a user would save and run them."""

import json
import sys

import jax
import numpy as np
import pytest

from pg_jax import Paraphraser, UserError, config, methods
from pg_jax.config import registry
from pg_jax.data import readers
from pg_jax.train import train_run
from tests.helpers import ROOT, make_pairs, randomised, run_pg_jax, toy_tokenizer
from tests.lm import lm_reference
from tests.lm.test_lm import ROWS
from tests.lm.test_lm_learns import meaning
from tests.test_docs import blocks

SMALL = {"model.layers": "1", "model.width": "32", "train.precision": "float32"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = blocks(ROOT / "docs/guides/extending.md", "python")
    for name, text in zip(["z_loss.py", "alibi.py", "gru.py"], texts, strict=True):
        (tmp_path / name).write_text(text)
    yield
    for name in ("z_loss", "alibi", "gru"):
        registry._registered.pop(name, None)


def built(name, overrides=None):
    settings = config.load(name, SMALL | (overrides or {}))
    method = methods.build(settings, toy_tokenizer())
    state = jax.jit(method.init)(jax.random.key(0))
    return settings, method, state._replace(params=randomised(state.params))


def test_a_z_loss_changes_the_gradient_and_not_the_logged_loss():
    found = []
    for weight in ("0", "0.1"):
        _, method, state = built("z_loss.py", {"loss.z_weight": weight})
        step = jax.jit(method.stages[-1].step)
        found.append(step(state, make_pairs(ROWS, 11), jax.random.key(0))[1])
    assert found[0]["loss"].total == found[1]["loss"].total
    assert found[1]["gradient_norm"].total > 1.05 * found[0]["gradient_norm"].total


def test_alibi_gives_the_papers_penalty_in_training_and_in_decoding(monkeypatch):
    settings, method, state = built("alibi.py")
    heads, softmax = iter(list(range(4)) * 1000), lm_reference.softmax

    def with_penalty(scores):
        return softmax(scores - 4.0 ** -(next(heads) + 1) * np.arange(len(scores))[::-1])

    monkeypatch.setattr(lm_reference, "softmax", with_penalty)
    monkeypatch.setattr(lm_reference, "rotated", lambda x, position: x)
    expected = [
        lm_reference.sums(state.params, settings.model, toy_tokenizer(), r)[1] for r in ROWS
    ]
    pairs = make_pairs(ROWS, 11)
    loss = jax.jit(method.stages[-1].evaluate)(state.params, pairs)["loss"]
    assert float(loss.total) == pytest.approx(-sum(expected), rel=1e-5)
    np.testing.assert_allclose(jax.jit(method.log_prob)(state.params, pairs), expected, rtol=1e-5)


@pytest.mark.slow
def test_every_command_takes_a_registered_method_and_a_model_brings_no_code():
    def succeed(command):
        done = run_pg_jax(*command.split())
        assert done.returncode == 0, done.stderr
        return done

    train = "train --config=alibi.py --workdir=run --config.model.layers=1"
    train += " --config.train.eval_sentences=0 --config.train.sample_sentences=0"
    succeed(f"{train} --config.train.steps=1")
    assert "Resuming from step 1" in succeed(f"{train} --config.train.steps=2").stderr
    plan = succeed("plan --config=alibi.py --topology=h100-8 --format=json")
    assert json.loads(plan.stdout)["parameters"]
    assert succeed("generate --import=alibi.py --model=run --raw --beams=2 --n=1 Hello").stdout
    refused = run_pg_jax("generate", "--model=run", "Hello")
    assert refused.returncode == 2 and "--import=FILE.py" in refused.stderr


@pytest.mark.slow
def test_the_gru_learns_to_paraphrase(tmp_path):
    train_run(config.load("gru.py"), "run")
    inputs = sorted({e.source for e in readers.read("run/data/validation.tsv")})
    outputs = Paraphraser.load("run").paraphrase(inputs, n=1, raw=True, temperature=0)
    kept = [meaning(o, "en") == meaning(i, "en") for i, (o,) in zip(inputs, outputs, strict=True)]
    assert np.mean(kept) > 0.8


def test_an_installed_package_offers_its_method(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="install its package"):
        config.defaults("gru")
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[pg_jax.methods]\ngru = gru\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert config.defaults("gru").model.hidden == 512
    del sys.modules["gru"]
