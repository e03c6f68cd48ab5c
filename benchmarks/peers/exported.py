"""Uses exports as their cards say: exported.py TEXT FOLDER... writes FOLDER/theirs.npz."""

import sys

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

text, *folders = sys.argv[1:]
for folder in folders:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    messages = [{"role": "user", "content": text}]
    prompt = tokenizer.apply_chat_template(messages, return_dict=True, return_tensors="pt")
    ids = prompt["input_ids"][0]
    output = model.generate(**prompt)[0, len(ids) :]
    with torch.no_grad():
        logits = model(**prompt).logits[0].float()
    greedy = tokenizer.decode(output, skip_special_tokens=True).strip()
    # The end token as transformers and CTranslate2 take it, and as llama.cpp's converter does.
    ends = [tokenizer.eos_token_id, gguf.SpecialVocab(folder).special_token_ids["eos"]]
    maltese = tokenizer.apply_chat_template([{"role": "user", "content": "\u010airkewwa"}])
    found = {"ids": ids, "logits": logits, "output": output, "greedy": greedy, "ends": ends}
    np.savez(f"{folder}/theirs.npz", **found, with_maltese=maltese["input_ids"])
