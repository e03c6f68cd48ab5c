"""Reads a JSON list of text pairs, and prints each one's chance of entailment under a model."""

import json
import sys

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForSequenceClassification.from_pretrained(sys.argv[1], dtype=torch.float32)
premises, hypotheses = map(list, zip(*json.load(sys.stdin), strict=True))
with torch.no_grad():
    logits = model(**tokenizer(premises, hypotheses, padding=True, return_tensors="pt")).logits
json.dump(logits.softmax(dim=1)[:, model.config.label2id["entailment"]].tolist(), sys.stdout)
