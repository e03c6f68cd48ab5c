"""Saves transformers' token ids and logits for a text: logits.py MODEL TEXT OUT.npz"""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, text, out = sys.argv[1:]
ids = AutoTokenizer.from_pretrained(name)(text, add_special_tokens=False).input_ids
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
with torch.no_grad():
    np.savez(out, ids=ids, logits=model(torch.tensor([ids])).logits[0].numpy())
