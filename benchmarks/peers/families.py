"""Saves a tiny random model of each family, with its token ids and logits: families.py TEXT OUT

The weights are in bfloat16 shards, and each tokenizer has the make-up of its family's real one.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

SIZES: dict[str, Any] = {
    "vocab_size": 448,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
GEMMA3: dict[str, Any] = SIZES | {"head_dim": 24, "query_pre_attn_scalar": 12, "sliding_window": 5}
GEMMA3["layer_types"] = ["sliding_attention", "full_attention"]
GEMMA3["rope_parameters"] = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    "full_attention": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 8.0},
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
CONFIGS = {
    "gpt2": transformers.GPT2Config(
        vocab_size=448, n_embd=64, n_layer=2, n_head=4, n_positions=256
    ),
    "llama": transformers.LlamaConfig(**SIZES, rope_parameters=LLAMA3),
    "mistral": transformers.MistralConfig(**SIZES, head_dim=8, sliding_window=6),
    "qwen2": transformers.Qwen2Config(**SIZES, tie_word_embeddings=True),
    "qwen3": transformers.Qwen3Config(**SIZES, head_dim=32),
    "gemma3": transformers.Gemma3TextConfig(**GEMMA3),
    "gemma3_with_vision": transformers.Gemma3Config(text_config=GEMMA3, vision_config=VISION),
}
# Like the real ones, this joins a line break to the punctuation before it.
WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
CORPUS = ["Original: Maria paid for the lift.\nIn other words: The lift was paid for by her.\n"] * 2


def make_tokenizer(family: str) -> tokenizers.Tokenizer:
    byte_level = family in ("gpt2", "llama", "qwen2", "qwen3")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=not byte_level))
    alphabet = pre_tokenizers.ByteLevel.alphabet() if byte_level else []
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    if byte_level:
        split = pre_tokenizers.Split(tokenizers.Regex(WORDS), "isolated")
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.normalizer = normalizers.NFC() if family.startswith("qwen") else None
        tokenizer.train_from_iterator(CORPUS, trainer)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        tokenizer.train_from_iterator("".join(CORPUS).splitlines(), trainer)
        saved = json.loads(tokenizer.to_str())
        vocab = saved["model"]["vocab"]
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(saved))
        unmark = decoders.Replace("\u2581", " ")
        tokenizer.decoder = decoders.Sequence([unmark, decoders.ByteFallback(), decoders.Fuse()])
        if family == "mistral":
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        else:
            tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Replace(" ", "\u2581"), None
            tokenizer.add_tokens(
                [tokenizers.AddedToken(t, normalized=False) for t in ("\n", "<b>")]
            )
    if not family.startswith(("gpt2", "qwen")):
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 0)]
        )
    return tokenizer


def save(family: str, text: str, folder: Path) -> None:
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[family])
    with torch.no_grad():
        for weight in model.parameters():  # Fresh ones are near 0 or 1, which hides mistakes.
            weight += 0.15 * torch.randn_like(weight)
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="100KB")
    tokenizer = make_tokenizer(family)
    tokenizer.save(str(folder / "tokenizer.json"))
    ids = tokenizer.encode(text).ids
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        np.savez(
            folder / "theirs.npz", ids=ids, logits=model(torch.tensor([ids])).logits[0].numpy()
        )


if __name__ == "__main__":
    for name in CONFIGS:
        save(name, sys.argv[1], Path(sys.argv[2], name))
