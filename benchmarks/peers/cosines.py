"""Reads a JSON list of text pairs, and prints their cosines under a sentence encoder."""

import json
import sys

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

pairs = json.load(sys.stdin)
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME)
texts = sorted({text for pair in pairs for text in pair}, key=len)
vectors: dict[str, torch.Tensor] = {}
with torch.no_grad():
    for start in range(0, len(texts), 64):
        batch = tokenizer(texts[start : start + 64], padding=True, return_tensors="pt")
        sums = (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(dim=1)
        vectors.update(zip(texts[start : start + 64], sums, strict=True))
json.dump([float(torch.cosine_similarity(vectors[a], vectors[b], 0)) for a, b in pairs], sys.stdout)
