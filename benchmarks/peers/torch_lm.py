"""Trains transformers' Llama or GPT-2 with fused AdamW, which costs less than Muon."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from serving import serve
from torch_device import DEVICE


def prepare(
    sizes: dict[str, int],
    gpt2_dropout: float | None,
    lora_rank: int,
    batches: list[list[Any]],
    bfloat16: bool,
    compiled: bool = False,
) -> Callable[[], dict[str, float]]:
    """A row is a list of tokens, and the place where its loss begins."""
    with torch.device(DEVICE):
        model = _llama(sizes) if gpt2_dropout is None else _gpt2(sizes, gpt2_dropout)
    if lora_rank:
        import peft

        adapter = peft.LoraConfig(r=lora_rank, lora_alpha=32, target_modules="all-linear")
        model = peft.get_peft_model(model.bfloat16() if bfloat16 else model, adapter)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-3, fused=True)
    if compiled:  # The layers then share one program, which is far quicker to compile.
        for module in model.modules():
            if isinstance(module, transformers.GradientCheckpointingLayer):
                module.compile()
            if isinstance(module, transformers.GenerationMixin):
                module.loss_function = torch.compile(module.loss_function)
    model.train()

    def run() -> dict[str, float]:
        for rows in batches:
            width = max(len(ids) for ids, _ in rows)
            # Padding comes last and attention is causal, so no mask is needed. No end is read.
            tokens = [ids[:-1] + [0] * (width - len(ids)) for ids, _ in rows]
            labels = [
                [-100] * (at - 1) + ids[at:] + [-100] * (width - len(ids)) for ids, at in rows
            ]
            inputs, wanted = (torch.tensor(table, device=DEVICE) for table in (tokens, labels))
            with torch.autocast(DEVICE, torch.bfloat16, enabled=bfloat16):
                loss = model(input_ids=inputs, labels=wanted, shift_labels=wanted).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # Waits for a GPU.
        return {"tokens": sum(len(ids) - 1 for rows in batches for ids, _ in rows)}

    return run


def _llama(sizes: dict[str, int]) -> Any:
    settings = transformers.LlamaConfig(**sizes, tie_word_embeddings=True, use_cache=False)
    return transformers.LlamaForCausalLM(settings)


def _gpt2(sizes: dict[str, int], dropout: float) -> Any:
    """Like ours, it drops no attention weights."""
    rates = {"resid_pdrop": dropout, "embd_pdrop": dropout, "attn_pdrop": 0.0}
    own = {"n_inner": sizes["intermediate_size"], "activation_function": "gelu_pytorch_tanh"}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, **rates, **own, use_cache=False)
    )


if __name__ == "__main__":
    serve(prepare)
