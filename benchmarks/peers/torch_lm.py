"""Trains transformers' Llama on given batches, with fused AdamW, which costs less than Muon."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from serving import serve
from torch_device import DEVICE


def prepare(
    sizes: dict[str, int], lora_rank: int, batches: list[list[Any]], bfloat16: bool, compiled: bool
) -> Callable[[], dict[str, float]]:
    """A row is a list of tokens, and the place where its target begins."""
    settings = transformers.LlamaConfig(**sizes, tie_word_embeddings=True, use_cache=False)
    model = transformers.LlamaForCausalLM(settings).to(DEVICE)
    if lora_rank:
        import peft

        model = peft.get_peft_model(
            model, peft.LoraConfig(r=lora_rank, lora_alpha=32, target_modules="all-linear")
        )
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-3, fused=True)
    forward = torch.compile(model) if compiled else model

    def run() -> dict[str, float]:
        for rows in batches:
            width = max(len(ids) for ids, _ in rows)
            # Padding comes last and attention is causal, so no mask is needed.
            tokens = [ids + [0] * (width - len(ids)) for ids, _ in rows]
            labels = [[-100] * at + ids[at:] + [-100] * (width - len(ids)) for ids, at in rows]
            inputs, wanted = (torch.tensor(table, device=DEVICE) for table in (tokens, labels))
            with torch.autocast(DEVICE, torch.bfloat16, enabled=bfloat16):
                loss = forward(input_ids=inputs, labels=wanted).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return {"tokens": sum(len(ids) - 1 for rows in batches for ids, _ in rows)}

    return run


if __name__ == "__main__":
    serve(prepare)
