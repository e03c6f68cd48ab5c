"""Settings that other libraries save in a model's files, and ours must not be misled by."""

import json

import ml_dtypes
import numpy as np
import pytest
from etils import epath
from safetensors.numpy import load_file, save_file

from pg_jax import UserError, config
from pg_jax.judge import bert_weights, sentence_encoders
from pg_jax.saved import sharing
from pg_jax.saved.model import open_model
from pg_jax.text.pretrained_tokenizer import Pretrained
from tests.saved.bases import warm_model, write_llama

PADDING = {"strategy": {"Fixed": 64}, "direction": "Right", "pad_to_multiple_of": None}
PADDING |= {"pad_id": 256, "pad_type_id": 0, "pad_token": "<|end|>"}
TRUNCATION = {"max_length": 40, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}


@pytest.mark.parametrize("text", ["Hi", "x" * 99])
def test_saved_padding_and_truncation_are_off(tmp_path, text):
    file = write_llama(tmp_path) / "tokenizer.json"
    saved = json.loads(file.read_text()) | {"padding": PADDING, "truncation": TRUNCATION}
    file.write_text(json.dumps(saved))
    ids = [saved["model"]["vocab"][letter] for letter in text]
    assert bert_weights.encode(bert_weights.read_tokenizer(str(tmp_path)), text) == ids
    assert Pretrained.adopt(epath.Path(file), ["en"], 300).encode([text])[0][1:] == ids


@pytest.mark.parametrize("kind", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.int8])
def test_quantised_weights_are_refused(tmp_path, kind):
    file = write_llama(tmp_path) / "model.safetensors"
    save_file({name: array.astype(kind) for name, array in load_file(file).items()}, file)
    with pytest.raises(UserError, match="is quantised"):
        warm_model(tmp_path)


@pytest.mark.parametrize(
    ("step", "pooling", "cause"),
    [
        ("Pooling", {"pooling_mode_cls_token": True}, "pools by pooling_mode_cls_token"),
        ("Pooling", {"pooling_mode": "max"}, "pools by max"),
        ("Dense", {}, "has a Dense layer"),
    ],
)
def test_an_encoder_that_does_not_end_in_the_mean_is_refused(tmp_path, step, pooling, cause):
    (tmp_path / "modules.json").write_text(json.dumps([{"type": f"models.{step}", "path": "1"}]))
    (tmp_path / "1").mkdir()
    (tmp_path / "1/config.json").write_text(json.dumps(pooling))
    with pytest.raises(UserError, match=cause):
        sentence_encoders.load(str(tmp_path))


def test_a_shared_config_keeps_public_names_and_no_folders():
    given = {
        "data.train": "tfds:wiki40b/en,clients/acme/*.tsv,gs://acme/more.tsv",
        "data.delimiter": "/",
        "model.pretrained": "org/base",
        "decode.judge": "~/acme/judge/",
    }
    shared = config.flatten(sharing.without_paths(config.load("lm:tiny", given)))
    expected = ["tfds:wiki40b/en,*.tsv,more.tsv", "/", "org/base", "./judge"]
    assert [shared[key] for key in given] == expected


def test_a_ready_models_lineage_credits_its_data():
    (training,) = open_model("ready:english").lineage
    assert "sample:english" in training["data"] and "Tatoeba" in training["credit"]
