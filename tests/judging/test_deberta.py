import json
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from pg_jax import UserError
from pg_jax.judge.judge import Judge
from tests.helpers import ROOT, write_byte_tokenizer

DEBERTA = {
    "model_type": "deberta-v2",
    "vocab_size": 300,
    "hidden_size": 16,
    "pooler_hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "layer_norm_eps": 1e-7,
    "max_position_embeddings": 32,
    "position_buckets": 8,  # So that a short pair reaches the wide buckets.
    "relative_attention": True,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "id2label": {"0": "neutral", "1": "entailment", "2": "contradiction"},
    "label2id": {"neutral": 0, "entailment": 1, "contradiction": 2},
}
PAIRS = [
    ("Ann paid Bo.", "Bo paid Ann."),
    ("Bo paid Ann.", "Ann paid Bo."),
    ("It rains now", "Go."),
]


@pytest.fixture
def folder(tmp_path):
    """A made-up DeBERTa in float16, as the real ones are published, whose tokens are bytes."""
    shapes = {"pooler.dense": (16, 16), "classifier": (3, 16)}
    shapes |= {f"deberta.{part}.LayerNorm": (16,) for part in ("embeddings", "encoder")}
    own = {f"attention.self.{part}_proj": (16, 16) for part in ("query", "key", "value")}
    own |= {"attention.output.dense": (16, 16), "attention.output.LayerNorm": (16,)}
    own |= {"intermediate.dense": (32, 16), "output.dense": (16, 32), "output.LayerNorm": (16,)}
    shapes |= {f"deberta.encoder.layer.{i}.{k}": s for i in (0, 1) for k, s in own.items()}
    arrays = {f"{k}.weight": s for k, s in shapes.items()}
    arrays |= {f"{k}.bias": s[:1] for k, s in shapes.items()}
    arrays["deberta.embeddings.word_embeddings.weight"] = (300, 16)
    arrays["deberta.encoder.rel_embeddings.weight"] = (16, 16)
    rng = np.random.default_rng(0)
    weights = {
        k: rng.normal("Norm.weight" in k, 0.3, s).astype(np.float16) for k, s in arrays.items()
    }
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(DEBERTA))

    write_byte_tokenizer(tmp_path)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_text())
    start, end = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ("[CLS]", "[SEP]"))
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [start, first, end],
        "pair": [start, first, end, second, end],
        "special_tokens": {
            name: {"id": name, "ids": [i], "tokens": [name]}
            for name, i in {"[CLS]": 255, "[SEP]": 254}.items()
        },
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<|end|>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    return tmp_path


def entailment(folder, pairs, precision="float32"):
    return [one.entailment for one in Judge(str(folder), precision).chances(pairs, 4)]


@pytest.mark.slow
def test_the_chances_equal_those_of_transformers(folder):
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    peer = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers/entailment.py", folder]
    pairs = [*PAIRS, ("a", "b"), ("It fills the whole", "of 32 ids..")]
    theirs = json.loads(subprocess.check_output(peer, input=json.dumps(pairs), text=True))
    np.testing.assert_allclose(entailment(folder, pairs), theirs, atol=1e-5)
    np.testing.assert_allclose(entailment(folder, PAIRS, "bfloat16"), theirs[:3], atol=0.02)


def test_it_sees_the_order_of_words_and_int8_changes_little(folder):
    *exact, too_long = entailment(folder, [*PAIRS, ("long " * 6, "one")])
    assert abs(exact[0] - exact[1]) > 1e-3 and too_long == 0
    packed = entailment(folder, PAIRS, "int8")
    assert packed != exact and packed == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("change", [{"conv_kernel_size": 3}, {"pos_att_type": "c2p"}])
def test_another_kind_of_deberta_is_refused(folder, change):
    (folder / "config.json").write_text(json.dumps(DEBERTA | change))
    with pytest.raises(UserError, match=next(iter(change))):
        Judge(str(folder))
