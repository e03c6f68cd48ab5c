import os
import subprocess
import sys
from pathlib import Path

import pytest

from pg_jax import Paraphraser, UserError, check, config, ready
from pg_jax.judge.judge import Judge
from pg_jax.paraphrasing.confidence import Fit
from pg_jax.saved.description import describe
from pg_jax.saved.model import open_model
from pg_jax.text.folding import fold
from tests.helpers import ROOT


def test_the_english_model_is_whole_small_and_has_the_defaults_of_its_config():
    model = open_model("ready:english")
    # Rank 8 on the seven matrices of each of SmolLM2-360M's 32 layers.
    sides = 2 * (960 + 960) + 2 * (960 + 320) + 3 * (960 + 2560)
    assert describe("ready:english")["parameters"] == 8 * 32 * sides
    assert sum(file.stat().st_size for file in Path(model.folder).iterdir()) < 20_000_000
    assert model.config.decode.to_dict() == config.load("lm:english").decode.to_dict()


def test_the_multilingual_model_is_small_and_has_the_defaults_of_its_config():
    model = open_model("ready:multilingual")
    assert sum(file.stat().st_size for file in Path(model.folder).iterdir()) < 15_000_000
    assert model.config.decode.to_dict() == config.load("lm:mined").decode.to_dict()
    assert set(model.tokenizer.languages) == {"en", "es", "fr", "de"}


@pytest.mark.slow
@pytest.mark.parametrize("name", [ready.ENGLISH, ready.MULTILINGUAL])
def test_each_has_a_confidence_that_was_fitted_with_its_own_judge(name):
    model = open_model(name)
    fit = Fit(**model.confidence).applied_to(Judge(model.judge), model.config.decode.pivots)
    assert model.judge == ready.JUDGE and fit.likelihoods


def test_the_judge_is_small_and_has_the_settings_of_its_config():
    model = open_model(ready.JUDGE)
    assert sum(file.stat().st_size for file in Path(model.folder).iterdir()) < 8_000_000
    assert model.config.decode.to_dict() == config.load("judge:adapt").decode.to_dict()


@pytest.mark.slow
def test_the_judge_vets_rewrites_that_it_was_not_trained_on():
    lines = (ROOT / "tests/cases/llm-rewrites.tsv").read_text().splitlines()[1:]
    sources, outputs, labels = zip(*(line.split("\t") for line in lines), strict=True)
    results = list(zip(check(sources, outputs), labels, strict=True))
    good, bad = ([found for found, own in results if own == label] for label in ("good", "bad"))
    assert not any(found.passed for found in bad) and sum(found.passed for found in good) >= 5
    assert min(found.confidence for found in good) > max(found.confidence for found in bad)


def test_another_language_chooses_the_multilingual_model():
    assert ready.default(None, None) == ready.default("English", "en-GB") == "ready:english"
    assert ready.default("es", None) == ready.default(None, "fr") == "ready:multilingual"


def test_with_no_model_it_translates_and_raw_outputs_need_no_download(tmp_path):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    flags = ["--lang=es", "--to=en", "--n=1", "--raw", "Tengo dos perros."]
    command = [sys.executable, "-m", "pg_jax", "generate", *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout == "I have two dogs.\n", done.stderr


def test_an_unknown_ready_model_is_refused_with_the_names_of_the_others():
    with pytest.raises(
        UserError, match=r"no model ready:\.\./ready/english.*: ready:english, ready:judge, "
    ):
        Paraphraser.load("ready:../ready/english")
    assert ready.located("./ready:english") == "./ready:english"


def test_offline_it_names_both_models_to_fetch(tmp_path):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    # The compilation cache may hold the int8 weights, and then their base is not needed.
    env |= {"HF_HUB_CACHE": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pg_jax", "generate", "The lift is broken."]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 69
    for name in (ready.ENGLISH, ready.JUDGE):
        assert f"hf download {open_model(name).config.model.pretrained} " in done.stderr


def test_the_quick_starts_sentences_are_in_no_training_data():
    script = (ROOT / "launch/quickstart.sh").read_text()
    sentences = script.partition("<<'EOF'")[2].partition("\nEOF")[0].splitlines()[1:]
    files = [*ROOT.glob("pg_jax/data/**/*.tsv"), *ROOT.glob("studies/**/*.tsv")]
    cells = {
        fold(c) for f in files for line in f.read_text().splitlines() for c in line.split("\t")
    }
    assert len(sentences) >= 3 and len(cells) > 15_000
    assert cells.isdisjoint(map(fold, sentences))
