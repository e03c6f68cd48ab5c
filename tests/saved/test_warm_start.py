import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from pg_jax import Paraphraser, UserError, config
from pg_jax.train import train_run
from tests.helpers import ROOT
from tests.saved.bases import LLAMA, logits, warm_model, write_llama

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def folder(tmp_path):
    return write_llama(tmp_path / "llama")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai-community/gpt2", SMOL])
def test_logits_equal_those_of_transformers(name, tmp_path):
    text = "Maria paid $418.50 for the café's lift, didn't she? 你好"
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    peer = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers/logits.py"]
    subprocess.run([*peer, name, f" {text}", tmp_path / "theirs.npz"], check=True)
    theirs, (lm, params) = np.load(tmp_path / "theirs.npz"), warm_model(name)
    (ids,) = lm.tokenizer.encode([text])
    assert ids == theirs["ids"].tolist()
    np.testing.assert_allclose(logits(lm, params, ids), theirs["logits"], atol=1e-3, rtol=0)


def test_language_embeddings_start_out_changing_nothing(folder):
    extras = {"model.language_width": "4", "model.language_at_input": "true"}
    plain, with_extras = warm_model(folder), warm_model(folder, extras)
    added = with_extras[1].keys() - plain[1].keys()
    assert added == {"language_embedding", "language_output", "target_embedding"}
    found, expected = (logits(lm, params, [5, 6, 7]) for lm, params in (with_extras, plain))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_marker_lookalikes_are_only_text(folder):
    tokenizer, text = warm_model(folder)[0].tokenizer, "<|end|> <eos> <fr> é你 😀"
    (ids,) = tokenizer.encode([text])
    assert tokenizer.decode(ids) == text
    assert b"".join(tokenizer.spellings()[i] for i in ids) == f" {text}".encode()
    assert not {*ids} & {*tokenizer.never_generated, tokenizer.eos}
    assert {256, 299, *tokenizer.encode(["\t"])[0][1:]} <= set(tokenizer.never_generated)


def test_a_run_starts_from_the_weights_and_then_needs_them_no_more(folder, tmp_path):
    first = warm_model(folder)[1]["token_embedding"]
    overrides = {"model.pretrained": str(folder), "train.real_token_share": "0"}
    overrides |= {"train.steps": "2", "data.holdout": "0", "decode.judge": ""}
    train_run(config.load("lm:quickstart", overrides), str(tmp_path / "run"))
    shutil.rmtree(folder)
    train_run(config.load("lm:quickstart", overrides | {"train.steps": "3"}), str(tmp_path / "run"))
    tuned = Paraphraser.load(tmp_path / "run").params["token_embedding"]
    assert 0 < np.abs(tuned - first).max() < 1e-2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "architecture 't5'"),
        ({"tie_word_embeddings": False}, "lacks lm_head.weight"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_type='yarn'"),
        ({"mlp_bias": True}, "mlp_bias=True"),
        ({"quantization_config": {"quant_method": "awq"}}, "is quantised"),
        ({"intermediate_size": 16}, r"down_proj.weight has the shape \(8, 12\)"),
        ({"num_hidden_layers": 2}, "lacks layers.1"),
    ],
)
def test_other_architectures_are_refused_by_name(folder, change, message):
    (folder / "config.json").write_text(json.dumps(LLAMA | change))
    with pytest.raises(UserError, match=message):
        warm_model(folder)


@pytest.mark.parametrize(
    ("answer", "code", "status", "message"),
    [
        (503, "", 69, "cannot be fetched"),
        pytest.param(401, "GatedRepo", 2, "is gated. Accept its terms", marks=pytest.mark.slow),
        pytest.param(404, "RepoNotFound", 2, "Check the name", marks=pytest.mark.slow),
    ],
)
def test_a_hub_that_says_no_is_reported_and_nothing_is_written(
    tmp_path, answer, code, status, message
):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(answer)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"HF_HUB_CACHE": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        command = ["-m", "pg_jax", "train", "--config=lm:quickstart", f"--workdir={tmp_path}/run"]
        done = subprocess.run(
            [sys.executable, *command], env=os.environ | env, capture_output=True, text=True
        )
        server.shutdown()
    assert done.returncode == status and message in done.stderr
    assert not (tmp_path / "run").exists()
