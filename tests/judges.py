"""Stand-ins for a judge."""

import json

import numpy as np
from safetensors.numpy import save_file

from tests.helpers import write_byte_tokenizer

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


class FakeJudge:
    """`chance_of(output)` is its verdict. It notes each output that it sees."""

    is_tuned, min_confidence, sha256 = True, 0.5, "fake"

    def __init__(self, chance_of):
        self.chance_of, self.seen = chance_of, []

    def reads(self, language):
        return True

    def log_odds(self, pairs, batch_size):
        self.seen += [output for _, output in pairs]
        chances = np.array([self.chance_of(output) for _, output in pairs])
        return np.log(chances / (1 - chances))


def write_deberta(folder, positions=32):
    """A made-up DeBERTa in float16, as the real ones are published, whose tokens are bytes."""
    folder.mkdir(exist_ok=True)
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
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(
        json.dumps(DEBERTA | {"max_position_embeddings": positions})
    )

    write_byte_tokenizer(folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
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
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<|end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
